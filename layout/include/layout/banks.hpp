/// @file
/// Bank conflicts in shared memory. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/value.hpp>

namespace layout {

/// Shared memory has this many banks, each four bytes wide.
inline constexpr int kBanks = 32;

/// The bank of a byte.
TCGEN05_HOST_DEVICE constexpr int bank_of(std::int64_t byte) {
  return static_cast<int>(byte / 4 % kBanks);
}

/// The cost of one warp's load or store.
struct BankCost {
  int passes = 0;  ///< The passes (wavefronts, in Nsight) that it takes.
  int fewest = 0;  ///< The passes that it would take without conflicts.

  /// The passes that conflicts add.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int conflicts() const { return passes - fewest; }
};

/// `access` takes each of 32 lanes to a byte offset, where it moves `width` bytes. A pass serves
/// 128 bytes' worth of consecutive lanes, and one word of each bank; lanes that want the same word
/// share it.
TCGEN05_HOST_DEVICE constexpr BankCost bank_cost(const Layout& access, int width) {
  constexpr int kLanes = 32;
  detail::require(access.size() == kLanes, "an access needs an offset for each of 32 lanes");
  detail::require(width > 0 && width <= 16 && (width & (width - 1)) == 0,
                  "an access is 1, 2, 4, 8 or 16 bytes wide");
  std::int64_t words[kLanes] = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (access(lane) % width != 0)
      detail::refuse("lane {} is at byte {}, which is not aligned to its {} bytes", lane,
                     access(lane), width);
    words[lane] = access(lane) / 4;
  }

  // Aligned lanes collide on all of their banks or on none, so each one's first word decides.
  const int together = width <= 4 ? kLanes : 128 / width;
  BankCost cost{.fewest = kLanes / together};
  for (int first = 0; first < kLanes; first += together) {
    int queued[kBanks] = {};
    int longest = 0;
    for (int lane = first; lane < first + together; ++lane) {
      bool is_shared = false;
      for (int earlier = first; earlier < lane; ++earlier)
        is_shared |= words[earlier] == words[lane];
      if (!is_shared && ++queued[words[lane] % kBanks] > longest) ++longest;
    }
    cost.passes += longest;
  }
  return cost;
}

/// The swizzle, on bytes, that leaves an access the fewest conflicts, in place of any that it has.
/// Among equals it prefers none, then those of TMA and the MMAs, `Sw<1..3,4,3>`, then the fewest
/// bits.
TCGEN05_HOST_DEVICE constexpr BitSwizzle best_swizzle(Layout access, int width) {
  access.swizzle = {};
  BitSwizzle best;
  int least = bank_cost(access, width).conflicts();
  const auto consider = [&](const BitSwizzle& swizzle) {
    if (least == 0) return;
    const int conflicts = bank_cost(composition(swizzle, access), width).conflicts();
    if (conflicts >= least) return;
    best = swizzle;
    least = conflicts;
  };
  for (int bits = 1; bits <= 3; ++bits) consider({.bits = bits, .base = 4, .shift = 3});
  for (int bits = 1; bits <= 5; ++bits) {
    for (int base = width <= 4 ? 2 : 2 + width / 8; base + bits <= 7; ++base) {
      for (int shift = bits; access.cosize() >> (base + shift) > 0 && base + shift < 32; ++shift)
        consider({.bits = bits, .base = base, .shift = shift});
    }
  }
  return best;
}

}  // namespace layout
