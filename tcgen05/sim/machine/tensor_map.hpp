#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sim/machine/global_memory.hpp"
#include "sim/machine/swizzle.hpp"
#include "sim/ptx/type.hpp"

namespace sim {

/// The simulator's encoding of the 128 opaque bytes. Programs copy maps by value and edit them
/// field by field, so it refers to nothing else and is checked at each use.
struct TensorMap {
  static constexpr int kMaxRank = 5;
  static constexpr std::uint32_t kMagic = 0x7E4503A9;

  /// Numbered as `tensormap.replace` numbers them.
  enum class Element : std::uint8_t {
    u8,
    u16,
    u32,
    s32,
    u64,
    s64,
    f16,
    f32,
    f32_ftz,
    f64,
    bf16,
    tf32,
    tf32_ftz,
    b4x16,
    b4x16_p64,
    b6x16_p32
  };

  std::uint64_t address = 0;
  std::uint64_t ignored = 0;  // Programs clear a bit here, to work round a fault of the driver's.
  std::array<std::uint64_t, kMaxRank> extents{};
  std::array<std::uint64_t, kMaxRank - 1> strides{};  // In bytes, from the second axis on.
  std::array<std::uint16_t, kMaxRank> box{};
  std::array<std::uint8_t, kMaxRank> steps{};
  std::uint8_t rank = 0;
  Element element = Element::u8;
  std::uint8_t interleave = 0;
  std::uint8_t swizzle_mode = 0;       // None, 32, 64 or 128 bytes.
  std::uint8_t swizzle_atomicity = 0;  // 16 bytes, 32, 32 with a flip, or 64.
  std::uint8_t fills_with_nan = 0;
  std::uint32_t magic = kMagic;
  std::array<std::uint8_t, 12> unused{};

  /// The first of the driver's rules that the map breaks.
  [[nodiscard]] std::optional<std::string> broken_rule() const;

  [[nodiscard]] std::uint32_t element_bits() const;
  [[nodiscard]] ptx::Type element_type() const;
  [[nodiscard]] Swizzle swizzle() const;
};
static_assert(sizeof(TensorMap) == 128);

/// One box of a tensor: rows of global memory, stored back to back in shared memory and swizzled
/// there.
class TensorBox {
 public:
  /// Throws a Fault if the map is invalid, or the box lies inside the tensor but outside its
  /// memory.
  TensorBox(const TensorMap& map, const std::array<std::int32_t, TensorMap::kMaxRank>& origin,
            int rank, const GlobalMemory& memory);

  [[nodiscard]] std::uint32_t bytes() const {
    return static_cast<std::uint32_t>(rows_.size()) * row_bytes_;
  }
  [[nodiscard]] const TensorMap& map() const { return map_; }

  /// Calls `visit(global address, offset in the box, bytes)` for each run that lies inside the
  /// tensor.
  void for_each_run(const auto& visit) const {
    for (std::uint32_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row] != 0) visit(rows_[row], row * row_bytes_ + skipped_bytes_, inside_bytes_);
    }
  }

  /// The box, unswizzled, with the fill where it leaves the tensor.
  [[nodiscard]] std::vector<std::byte> gather() const;

 private:
  TensorMap map_;
  std::vector<std::uint64_t> rows_;  // The first address inside the tensor, or 0.
  std::uint32_t row_bytes_ = 0;
  std::uint32_t skipped_bytes_ = 0;
  std::uint32_t inside_bytes_ = 0;
};

}  // namespace sim
