/// @file
/// The 64-bit word that makes a `.ws` MMA take some columns of B as zeros. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <tcgen05/require.hpp>

namespace tcgen05 {

/// Runs of zeroed and of used columns, in turn. N is cut into 128 / M equal parts, and the pattern
/// starts anew in each.
struct ColumnPattern {
  int zeroed = 0;            ///< The length of a run of zeros, up to 256; 0 for no zeros at all.
  int used = 0;              ///< The length of a run that is used, up to 256; 0 if `zeroed` is.
  bool zeros_first[4] = {};  ///< For each part, which run comes first.
  int skipped[4] = {};       ///< For each part, how far into the pattern it begins; up to 255.
  int shift = 0;             ///< B is read from this column on: up to 32, or 16 if M is 32.

  /// Compares every field.
  friend constexpr bool operator==(const ColumnPattern&, const ColumnPattern&) = default;
};

/// An encoded ColumnPattern.
struct ZeroColumnMask {
  std::uint64_t bits;  ///< The word that the instruction takes.

  /// Checks and encodes a pattern.
  TCGEN05_HOST_DEVICE static constexpr ZeroColumnMask encode(const ColumnPattern& pattern) {
    const bool has_zeros = pattern.zeroed != 0 || pattern.used != 0;
    require(!has_zeros || (pattern.zeroed >= 1 && pattern.zeroed <= 256 && pattern.used >= 1 &&
                           pattern.used <= 256),
            "the runs of zeroed and of used columns must both be 1 to 256 long, or both 0");
    require(pattern.shift >= 0 && pattern.shift <= 32, "the column shift must be from 0 to 32");
    std::uint64_t word = at(56, pattern.shift);
    // The ISA's table calls the field at bit 40 the used run, but its name and all four examples
    // make it the zeroed one.
    if (has_zeros) word |= at(39, 1) | at(40, pattern.zeroed - 1) | at(48, pattern.used - 1);
    for (int part = 0; part < 4; ++part) {
      require(pattern.skipped[part] >= 0 && pattern.skipped[part] < 256,
              "a part must begin 0 to 255 columns into the pattern");
      word |= at(8 * part, pattern.skipped[part]) | at(32 + part, pattern.zeros_first[part]);
    }
    return {word};
  }

  /// The inverse of encode().
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr ColumnPattern decode() const {
    require(field(36, 3) == 0 && field(62, 2) == 0, "bits 36 to 38, 62 and 63 must be clear");
    ColumnPattern pattern{.shift = field(56, 6)};
    require(pattern.shift <= 32, "the column shift must be from 0 to 32");
    if (field(39, 1) != 0) {
      pattern.zeroed = field(40, 8) + 1;
      pattern.used = field(48, 8) + 1;
    }
    for (int part = 0; part < 4; ++part) {
      pattern.skipped[part] = field(8 * part, 8);
      pattern.zeros_first[part] = field(32 + part, 1) != 0;
    }
    return pattern;
  }

 private:
  TCGEN05_HOST_DEVICE static constexpr std::uint64_t at(int bit, int value) {
    return static_cast<std::uint64_t>(value) << bit;
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int field(int first, int width) const {
    return static_cast<int>(bits >> first & ((1U << width) - 1));
  }
};

/// The mask in words, such as "no zeros, B from column 2".
std::string describe(ZeroColumnMask mask);

}  // namespace tcgen05
