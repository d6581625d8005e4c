// What CuTe prints is read back, and must give the addresses that CuTe gives.

#include <gtest/gtest.h>

#include <cute/tensor.hpp>
#include <sstream>

#include <layout/layout.hpp>

namespace {

using cute::Int;

std::string printed(const auto& thing) {
  testing::internal::CaptureStdout();
  cute::print(thing);
  return testing::internal::GetCapturedStdout();
}

alignas(1024) char memory[8192];

// A swizzled pointer's offsets count from the start of the swizzle's pattern, which is `memory`.
template <class T>
void expect_addresses(const auto& tensor, const std::string& text, const void* base) {
  const layout::ParsedTensor parsed = layout::parse_tensor(text);
  EXPECT_EQ(parsed.offset_bits, 8 * sizeof(T)) << text;
  ASSERT_EQ(parsed.layout.size(), cute::size(tensor)) << text;
  for (int i = 0; i < parsed.layout.size(); ++i)
    ASSERT_EQ(parsed.layout(i), &tensor(i) - static_cast<const T*>(base)) << text << " at " << i;
}

template <class T, class Swizzle>
void expect_tensors() {
  auto* data = reinterpret_cast<T*>(memory);
  constexpr int kRow = 128 / sizeof(T);
  const auto rows = cute::make_layout(cute::make_shape(16, Int<kRow>{}), cute::LayoutRight{});
  const auto flagged =
      cute::make_composed_layout(Swizzle{}, cute::smem_ptr_flag_bits<8 * sizeof(T)>{}, rows);
  const auto tile = cute::make_tensor(cute::make_smem_ptr(data), flagged);
  expect_addresses<T>(tile, printed(flagged), memory);
  expect_addresses<T>(tile, printed(tile), memory);
  expect_addresses<T>(tile, (std::ostringstream() << tile.data() << " o " << rows).str(), memory);
  expect_addresses<T>(tile(1, cute::_), printed(tile(1, cute::_)), memory);
  expect_addresses<T>(tile(cute::_, 5), printed(tile(cute::_, 5)), memory);

  const auto independent = cute::as_position_independent_swizzle_tensor(tile);
  expect_addresses<T>(independent, printed(independent), memory);
  const auto global = cute::make_tensor(cute::make_gmem_ptr(data + 3), rows);
  expect_addresses<T>(global, printed(global), data + 3);
}

TEST(CutePrinting, TensorsKeepTheirAddresses) {
  expect_tensors<std::uint8_t, cute::Swizzle<1, 4, 3>>();
  expect_tensors<std::uint16_t, cute::Swizzle<3, 4, 3>>();
  expect_tensors<float, cute::Swizzle<2, 5, 2>>();
}

template <class T>
void expect_tmem_start(int elements) {
  const auto tensor = cute::make_tensor(cute::make_tmem_ptr<T>(16 << 16) + elements, Int<4>{});
  EXPECT_EQ(layout::parse_tensor(printed(tensor)).start_bit,
            16 * layout::kLaneBits + elements * 8 * sizeof(T))
      << printed(tensor);
}

TEST(CutePrinting, TmemPointersKeepTheirPlace) {
  expect_tmem_start<float>(300);
  expect_tmem_start<std::uint16_t>(65);
  expect_tmem_start<std::uint8_t>(43);
}

}  // namespace
