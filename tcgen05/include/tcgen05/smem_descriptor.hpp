/// @file
/// The 64-bit word that tells an MMA where an operand lies in shared memory. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <tcgen05/require.hpp>
#include <tcgen05/types.hpp>

namespace tcgen05 {

/// What a shared-memory descriptor says. Addresses and offsets are bytes, in multiples of 16.
struct SmemOperand {
  std::uint32_t start = 0;           ///< The smem_offset() of the first element.
  std::uint32_t leading_offset = 0;  ///< The leading dimension byte offset (LBO).
  std::uint32_t stride_offset = 0;   ///< The stride dimension byte offset (SBO).
  Swizzle swizzle = Swizzle::none;   ///< Its pattern repeats after eight rows.
  int base_offset = 0;  ///< Bits 7 to 9 of the swizzle pattern's start, if that is misaligned.
  bool leading_is_address = false;  ///< LBO is the address of the rest of K. For K = 96 only.
  bool second_segment = false;  ///< A Compressed B uses the second 24 bytes of each 48. On sm_107.

  /// Compares every field.
  friend constexpr bool operator==(const SmemOperand&, const SmemOperand&) = default;
};

/// An encoded SmemOperand.
struct SmemDescriptor {
  std::uint64_t bits;  ///< The word that the instruction takes.

  /// Checks and encodes an operand.
  TCGEN05_HOST_DEVICE static constexpr SmemDescriptor encode(const SmemOperand& operand) {
    require(operand.base_offset >= 0 && operand.base_offset < 8 &&
                (operand.base_offset == 0 || operand.swizzle != Swizzle::none),
            "the base offset must be from 0 to 7, and 0 without a swizzle");
    require(!operand.leading_is_address ||
                (operand.swizzle == Swizzle::bytes128 && operand.base_offset == 0),
            "an LBO that is an address needs the 128-byte swizzle and a base offset of 0");
    require(operand.stride_offset < 1U << 18, "the stride offset must be below 256 KiB");
    return {field(operand.start) | field(operand.leading_offset) << 16 |
            field(operand.stride_offset) << 32 | kVersion |
            static_cast<std::uint64_t>(operand.base_offset) << 49 |
            static_cast<std::uint64_t>(operand.leading_is_address) << 52 |
            static_cast<std::uint64_t>(operand.second_segment) << 53 |
            swizzle_code(operand.swizzle) << 61};
  }

  /// The inverse of encode().
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr SmemOperand decode() const {
    const auto code = static_cast<int>(bits >> 61);
    require(code == 1 || code % 2 == 0, "the swizzle code must be 0, 1, 2, 4 or 6");
    constexpr Swizzle kByCode[] = {
        Swizzle::none,   Swizzle::bytes128_atom32, Swizzle::bytes128, {}, Swizzle::bytes64, {},
        Swizzle::bytes32};
    const SmemOperand operand{.start = bytes_at(0),
                              .leading_offset = bytes_at(16),
                              .stride_offset = bytes_at(32) % (1U << 18),
                              .swizzle = kByCode[code],
                              .base_offset = static_cast<int>(bits >> 49 & 7),
                              .leading_is_address = (bits >> 52 & 1) != 0,
                              .second_segment = (bits >> 53 & 1) != 0};
    require(encode(operand).bits == bits, "bit 46 must be set, and the unused bits clear");
    return operand;
  }

  /// The same operand, starting `bytes` further on. Unchecked, since it runs in inner loops.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr SmemDescriptor advanced(std::uint32_t bytes) const {
    // A 32-bit sum keeps the upper word a compile-time constant.
    const std::uint32_t low = static_cast<std::uint32_t>(bits) + (bytes >> 4);
    return {bits >> 32 << 32 | low};
  }

  /// The bit that tells Blackwell's descriptors from Hopper's, which are otherwise the same.
  static constexpr std::uint64_t kVersion = std::uint64_t{1} << 46;

 private:
  TCGEN05_HOST_DEVICE static constexpr std::uint64_t field(std::uint32_t bytes) {
    require(bytes % 16 == 0, "descriptor addresses and offsets must be multiples of 16 bytes");
    // Only sm_107 has the shared memory to need the top bit.
    require(bytes < (1U << 19), "descriptor addresses and offsets must be below 512 KiB");
    return bytes >> 4;
  }

  TCGEN05_HOST_DEVICE static constexpr std::uint64_t swizzle_code(Swizzle swizzle) {
    switch (swizzle) {
      case Swizzle::bytes128_atom32: return 1;
      case Swizzle::bytes128: return 2;
      case Swizzle::bytes64: return 4;
      case Swizzle::bytes32: return 6;
      case Swizzle::none: break;
    }
    return 0;
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr std::uint32_t bytes_at(int bit) const {
    return static_cast<std::uint32_t>(bits >> bit & 0x7FFF) << 4;
  }
};

/// The descriptor in words, such as "start 1024, LBO 16, SBO 1024, 128-byte swizzle".
std::string describe(SmemDescriptor descriptor);

}  // namespace tcgen05
