#pragma once

#include "backward/storage.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::backward::hopper {

/// The fastest of the shapes that were measured.
constexpr PassShape shape_of(Pass pass, int width) {
  if (width == kMaxWidth) return {.step_rows = 64, .second_stages = sums_gradients(pass) ? 1 : 2};
  if (pass == Pass::fused && width == 128) return {.step_rows = 64, .first_stages = 3};
  if (pass == Pass::fused)
    return {.step_rows = 64, .stationary_stages = 2, .first_stages = 4, .second_stages = 2};
  if (pass == Pass::dq && width == 128) return {.step_rows = 128};
  return {.step_rows = pass == Pass::dq ? 128 : 64,
          .stationary_stages = width == 64 ? 2 : 1,
          .first_stages = 4,
          .second_stages = 4};
}

/// Warpgroup 0 holds the producer. Each of the two consumers has 64 rows of the stationary tile.
template <class Element, Pass kPass, int kWidth>
struct Config : CommonConfig<Element, kPass, kWidth, shape_of(kPass, kWidth), wgmma::kRows> {
  static constexpr int kConsumerWarps = Config::kParts * tcgen05::kWarpgroupWarps;
  static constexpr int kThreads = (1 + Config::kParts) * tcgen05::kWarpgroupThreads;
  /// That is a sixth faster where there are registers for it.
  static constexpr bool kStationaryInRegisters = Config::kByKeys && kWidth == 64;
  /// Beside 128 sums, a thread has registers for no more.
  static constexpr int kLapValues =
      kWidth == kMaxWidth || (Config::kByKeys && kWidth == 128) ? 8 : 16;
  // For sm90::PingPong. Taking turns at S and dP gains 2% in these kernels, and loses in the
  // others.
  static constexpr bool kHasTwoConsumers = Config::kByKeys && kWidth < kMaxWidth;
  static constexpr int kQueryTiles = Config::kParts;

  // For the fused pass.
  /// Whether there are registers for the product for dQ to run beside the arithmetic of dS.
  static constexpr bool kHidesShares = Config::kIsFused && kWidth == 64;
  static constexpr int kDsStages = kWidth == 64 ? 4 : 2;
  static constexpr int kShareStages = kWidth == 64 ? 2 : 1;
};

template <class K>
inline constexpr auto kOnes =
    K::kIsFused && K::kWidth == 64
        ? layout::smem_tile<typename K::Element>(64, wgmma::kDepth, layout::Major::mn)
        : layout::smem_tile<typename K::Element>(8, wgmma::kDepth, layout::Major::k);

template <class K, bool = K::kIsFused>
struct Storage : CommonStorage<K> {
  [[no_unique_address]] Ones<K, kOnes<K>> ones;
};

/// dq_shares.cuh explains the members.
template <class K>
struct Storage<K, true> : Storage<K, false> {
  using Element = typename K::Element;
  static constexpr auto kDs =
      layout::smem_tile<Element>(K::kStepRows, wgmma::kRows, layout::Major::k);

  tcgen05::Ring<K::kDsStages> ds_ring;
  tcgen05::Ring<K::kParts> share_ring;
  layout::SmemTile<Element, kDs> ds[K::kDsStages][K::kParts];
  DqSums<K::kWidth> shares[K::kShareStages];
  float magnitudes[K::kDsStages][K::kParts][tcgen05::kWarpgroupThreads];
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
