#pragma once

#include "backward/storage.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::backward::hopper {

#ifndef VARIANT
#define VARIANT 0
#endif

/// The fastest of the shapes that were measured.
constexpr PassShape shape_of(Pass pass, int width) {
  if (width == kMaxWidth) return {.step_rows = 64, .second_stages = sums_gradients(pass) ? 1 : 2};
  if (pass == Pass::dq && (VARIANT & 1)) {
    if (width == 128) return {.step_rows = 128};
    return {.step_rows = 128, .stationary_stages = 2, .first_stages = 4, .second_stages = 4};
  }
  if (pass == Pass::dk_dv && width == 64 && (VARIANT & 1)) return {.step_rows = 128, .stationary_stages = 2, .first_stages = 4, .second_stages = 4};
  return {.step_rows = 64, .first_stages = 4, .second_stages = 4};
}

/// Warpgroup 0 holds the producer. Each of the two consumers has 64 rows of the stationary tile.
template <class Element, Pass kPass, int kWidth>
struct Config : CommonConfig<Element, kPass, kWidth, shape_of(kPass, kWidth), wgmma::kRows> {
  static constexpr int kConsumerWarps = Config::kParts * tcgen05::kWarpgroupWarps;
  static constexpr int kThreads = (1 + Config::kParts) * tcgen05::kWarpgroupThreads;
  /// With A in shared memory, an MMA of 64 columns would take all of its bandwidth.
  static constexpr bool kStationaryInRegisters =
      Config::kStepRows == 64 && kWidth <= (kPass == Pass::dq ? 128 : 64) && !(VARIANT & 2);
};

template <class K, Pass = K::kPass>
struct Storage : CommonStorage<K> {};

template <class K>
struct Storage<K, Pass::dq> : CommonStorage<K> {
  using Element = typename K::Element;
  /// The B of the MMAs that add up the rows of dS.
  layout::SmemTile<Element, layout::smem_tile<Element>(8, wgmma::kDepth, layout::Major::k)> ones;
};

/// What a consumer's thread holds of 64 x `kColumns` values.
template <int kColumns>
struct Fragment : sm90::Fragment<kColumns> {
  TCGEN05_DEVICE static int part() {
    return static_cast<int>(threadIdx.x / tcgen05::kWarpgroupThreads) - 1;
  }
  /// In the stationary tile.
  TCGEN05_DEVICE static int row(int slot) {
    return part() * wgmma::kRows + sm90::Fragment<kColumns>::row(slot);
  }
};

}  // namespace fmha::detail::backward::hopper
