#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "sim/memory/swizzle.hpp"
#include "sim/ptx/type.hpp"

namespace sim {

/// The fields of a tensor map. Programs copy maps by value and edit them field by field, so a map
/// refers to nothing else and is checked at each use.
struct TensorMap {
  static constexpr int kMaxRank = 5;
  static constexpr std::size_t kBytes = 128;
  using Bytes = std::array<std::byte, kBytes>;

  enum class Kind : std::uint8_t { tiled, im2col, unknown };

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
  std::uint8_t promotion = 0;  // Into L2, which only affects speed.
  Kind kind = Kind::tiled;
  bool is_for_blackwell = false;
  /// For im2col, a copy takes `box[0]` channels of so many pixels. It walks through a window that
  /// these move the ends of each of the image's axes by, and then on to the next image.
  std::uint16_t pixels = 0;
  std::array<std::int32_t, kMaxRank - 2> lower_corner{};
  std::array<std::int32_t, kMaxRank - 2> upper_corner{};

  /// The hardware's own layout, which the CuTe DSL writes without the driver's help.
  static TensorMap decode(const Bytes& bytes);
  [[nodiscard]] Bytes encode() const;

  /// The first of the driver's rules that the map breaks.
  [[nodiscard]] std::optional<std::string> broken_rule() const;

  /// The bits that each coordinate of a corner has.
  [[nodiscard]] int corner_bits() const { return 16 / std::max(rank - 2, 1); }
  /// In shared memory, padding included.
  [[nodiscard]] std::uint32_t element_bits() const;
  /// In global memory.
  [[nodiscard]] std::uint32_t packed_bits() const;
  [[nodiscard]] ptx::Type element_type() const;
  [[nodiscard]] Swizzle swizzle() const;
};

}  // namespace sim
