#pragma once

// Random operands for CUTLASS, and the host's verdict on their product.

#include <cutlass/numeric_types.h>

#include <algorithm>
#include <cstring>
#include <numeric>

#include <cute/layout.hpp>

#include "support/device_buffer.hpp"
#include "support/matrices.hpp"

namespace conformance {

/// A matrix whose rows run along K, as the numbers that its element type holds.
template <class Element>
struct Operand {
  Operand(int rows, int depth, unsigned seed)
      : k(depth), values(support::random_values<float>(rows * depth, seed)) {
    for (float& value : values) {
      if (std::is_integral_v<Element>)
        value = std::fmod(std::abs(value) * 1000, 256) - (std::is_signed_v<Element> ? 128 : 0);
      value = static_cast<float>(Element(value));
    }
  }

  /// Zeroes a random half of each `group` runs of `run` values.
  void thin_out(int group, int run) {
    std::mt19937 engine(k);
    std::vector<int> places(group);
    std::iota(places.begin(), places.end(), 0);
    for (auto first = values.begin(); first != values.end(); first += std::ptrdiff_t{group} * run) {
      std::shuffle(places.begin(), places.end(), engine);
      for (int i = 0; i < group / 2; ++i)
        std::fill_n(first + std::ptrdiff_t{places[i]} * run, run, 0);
    }
  }

  [[nodiscard]] support::DeviceBuffer<std::uint8_t> upload(bool mn_major) const {
    constexpr std::size_t kBits = cutlass::sizeof_bits<Element>::value;
    const std::vector<float> ordered = mn_major ? support::transposed(values, k) : values;
    std::vector<std::uint8_t> bytes(ordered.size() * kBits / 8);
    for (std::size_t i = 0; i < ordered.size(); ++i) {
      // CUTLASS's tf32 would leave a rounding bit set, even in a zero.
      const std::conditional_t<kBits == 32, float, Element> element(ordered[i]);
      std::uint32_t code = 0;
      std::memcpy(&code, &element, sizeof element);
      for (std::size_t bit = 0; bit < kBits; ++bit)
        bytes[(i * kBits + bit) / 8] |= (code >> bit & 1) << (i * kBits + bit) % 8;
    }
    return support::DeviceBuffer<std::uint8_t>(bytes);
  }

  /// Multiplies the values by random scales, which it returns where `layout` puts them.
  template <class Scale>
  support::DeviceBuffer<Scale> apply_scales(const auto& layout, unsigned seed) {
    std::vector<Scale> scales;
    for (const float x : support::random_values<float>(cute::cosize(layout), seed))
      scales.emplace_back(std::exp2(x));
    for (int i = 0; i < static_cast<int>(values.size()); ++i)
      values[i] *= static_cast<float>(scales[layout(i / k, i % k, 0)]);
    return support::DeviceBuffer<Scale>(scales);
  }

  int k;
  std::vector<float> values;
};

template <bool kMnMajor>
auto strides_of(std::int64_t rows, std::int64_t columns) {
  if constexpr (kMnMajor) {
    return cute::make_stride(cute::_1{}, rows, std::int64_t{0});
  } else {
    return cute::make_stride(columns, cute::_1{}, std::int64_t{0});
  }
}

template <class Adapter>
void run(const typename Adapter::Arguments& arguments) {
  Adapter adapter;
  const support::DeviceBuffer<std::byte> workspace(Adapter::get_workspace_size(arguments) + 1);
  ASSERT_EQ(adapter.can_implement(arguments), cutlass::Status::kSuccess);
  ASSERT_EQ(adapter.initialize(arguments, workspace.data()), cutlass::Status::kSuccess);
  ASSERT_EQ(adapter.run(), cutlass::Status::kSuccess);
  support::check(cudaDeviceSynchronize());
}

template <class A, class B>
void expect_product(const support::DeviceBuffer<float>& result, const Operand<A>& a,
                    const Operand<B>& b) {
  std::vector<float> d = result.download();
  EXPECT_TRUE(support::is_product(d, a.values, b.values, a.k));

  // The control: the judge must notice two neighbours trading places.
  std::swap(d[0], d[1]);
  EXPECT_FALSE(support::is_product(d, a.values, b.values, a.k));
}

}  // namespace conformance
