#pragma once

#include "sm100/storage.cuh"

// P V is a block-scaled MMA, so that each row of each block of P has a power of two of its own.
// A softmax thread puts that in shared memory, and the issuer copies it to TMEM, where every warp's
// lanes must have all the rows' scales. V's scales are all 1.
namespace fmha::detail::sm100 {

/// What follows the outputs in TMEM: V's scales, then those for each buffer of P.
template <class K>
struct TmemWeightScales {
  static constexpr layout::ScaleLayout kOfWeights{
      .scaling = layout::Scaling::ue8m0_per32, .rows = K::kTileRows, .columns = K::kKeyTile};
  static constexpr layout::ScaleLayout kOfValues{
      .scaling = layout::Scaling::ue8m0_per32, .rows = K::kValueSlice, .columns = K::kKeyTile};
  using OfWeights = layout::TmemScales<kOfWeights>;
  using OfValues = layout::TmemScales<kOfValues>;

  static constexpr int kFirstColumn = K::kO.first_column + K::kQueryTiles * K::kOutputColumns;
  static constexpr int kEndColumn =
      kFirstColumn + OfValues::kColumns + K::kWeightBuffers * OfWeights::kColumns;
  static_assert(kEndColumn <= tcgen05::kTmemColumns);

  TCGEN05_DEVICE static OfValues of_values() {
    return {tcgen05::Address{}.offset(0, kFirstColumn)};
  }
  TCGEN05_DEVICE static OfWeights of_weights(int buffer) {
    return {of_values().end().offset(0, buffer * OfWeights::kColumns)};
  }

  /// Called by a whole warp, for its lanes.
  TCGEN05_DEVICE static void set_those_of_values(int first_lane) {
    constexpr std::uint32_t kFourOnes = 0x7F7F7F7F;
    std::uint32_t ones[OfValues::kColumns];
#pragma unroll
    for (std::uint32_t& cell : ones) cell = kFourOnes;
    tcgen05::st<tcgen05::Shape::k32x32b>(of_values().base.offset(first_lane, 0), ones);
    tcgen05::wait_st();
  }
};

/// A step's buffer of P, which the query tiles take in turn. A RingCursor would divide by their
/// number in every step.
template <class K>
struct StepCursor {
  int buffer = 0;
  std::uint32_t phase = 0;

  /// By at most one lap.
  [[nodiscard]] TCGEN05_DEVICE StepCursor advanced(int steps) const {
    const bool wraps = buffer >= K::kWeightBuffers - steps;
    return {buffer + (wraps ? steps - K::kWeightBuffers : steps), wraps ? phase ^ 1 : phase};
  }
};

template <class K>
struct E4m3Storage : Storage<K> {
  layout::ScaleTile<TmemWeightScales<K>::kOfWeights> weight_scales[K::kWeightBuffers];
  // These take the place of `weight_ring`. A group waits for only every other phase of each. That
  // is safe, since the P Vs complete in order, and it has seen one after the phase that it skips.
  tcgen05::Mbarrier weights_full[K::kWeightBuffers];
  tcgen05::Mbarrier weights_empty[K::kWeightBuffers];

  TCGEN05_DEVICE void init_barriers() {
    for (tcgen05::Mbarrier& full : weights_full) full.init(tcgen05::kWarpgroupThreads);
    for (tcgen05::Mbarrier& empty : weights_empty) empty.init(1);
    Storage<K>::init_barriers();
  }
};

}  // namespace fmha::detail::sm100
