#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "backward/storage.cuh"

namespace fmha::detail::backward::blackwell {

/// Chosen by what fits and by the profiler's model. None has been timed on a card.
constexpr PassShape shape_of(Pass pass, int width) {
  if (width == kMaxWidth) return {.step_rows = 64, .second_stages = sums_gradients(pass) ? 1 : 2};
  if (width == 128) return {.step_rows = 128, .first_stages = pass == Pass::dq ? 3 : 2};
  return {.step_rows = 128, .stationary_stages = 2, .first_stages = 4, .second_stages = 4};
}

/// Two warpgroups compute the weights. Each thread has half of a row of S and dP, and rounds it
/// into the first half of the columns that it came from.
inline constexpr int kHalves = 2;

template <class Element, Pass kPass, int kWidth>
struct Config : CommonConfig<Element, kPass, kWidth, shape_of(kPass, kWidth), kTileRows> {
  static constexpr int kWeightThreads = kHalves * tcgen05::kWarpgroupThreads;
  static constexpr int kThreads = kWeightThreads + tcgen05::kWarpgroupThreads;
  static constexpr int kHalfRows = Config::kStepRows / kHalves;

  // TMEM holds S, dP, the sums of dS, and the sums of P.
  static constexpr int kProductColumns = Config::kStepRows;
  static constexpr int kFirstSumColumn = 2 * kProductColumns;
  static constexpr int kSecondSumColumn = kFirstSumColumn + (Config::kSumsGradients ? kWidth : 0);
  static_assert(kSecondSumColumn + (Config::kSumsWeights ? kWidth : 0) <= tcgen05::kTmemColumns);
  static constexpr auto kProduct = layout::c_fragment({.m = kTileRows, .n = Config::kStepRows});
  static constexpr auto kRounded =
      layout::p_fragment({.m = kTileRows, .n = kHalfRows, .type = tcgen05::kTypeOf<Element>});
  static constexpr auto kSum = layout::c_fragment({.m = kTileRows, .n = kWidth});
};

/// The CTA allocates all of tensor memory, so it begins at address 0.
template <class K>
struct Tmem {
  using Product = layout::TmemTile<float, K::kProduct>;
  using Rounded = layout::TmemTile<typename K::Element, K::kRounded>;
  using Sum = layout::TmemTile<float, K::kSum>;

  TCGEN05_DEVICE static Product s() { return {column(0)}; }
  TCGEN05_DEVICE static Product dp() { return {column(K::kProductColumns)}; }
  TCGEN05_DEVICE static Rounded p(int half) { return {column(half * K::kHalfRows)}; }
  TCGEN05_DEVICE static Rounded ds(int half) {
    return {column(K::kProductColumns + half * K::kHalfRows)};
  }
  TCGEN05_DEVICE static Sum of_gradients() { return {column(K::kFirstSumColumn)}; }
  TCGEN05_DEVICE static Sum of_weights() { return {column(K::kSecondSumColumn)}; }
  /// The dq pass has no sums of P, and passes its RowSums through their place.
  TCGEN05_DEVICE static Product row_sums() { return {column(K::kSecondSumColumn)}; }

 private:
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }
};

template <class K>
struct Storage : CommonStorage<K> {
  // Each of these four ends a phase in every step.
  tcgen05::Mbarrier s_ready;
  tcgen05::Mbarrier s_used;  // P is in its place, or if no MMA needs P, S has been loaded.
  tcgen05::Mbarrier dp_ready;
  tcgen05::Mbarrier ds_ready;
  tcgen05::Ring<1> sums;
  tcgen05::Address tmem;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    constexpr int kIssuer = 1;
    constexpr int kWarps = K::kWeightThreads / tcgen05::kWarpThreads;
    this->init_common(kWarps + kIssuer, kWarps + kIssuer, kIssuer);
    sums.init(kIssuer, K::kWeightThreads);
    tcgen05::init_barriers(kIssuer, s_ready, dp_ready);
    tcgen05::init_barriers(K::kWeightThreads, s_used, ds_ready);
  }
};

/// What a thread holds of S or dP, as backward/weights.cuh wants it described.
template <int kColumns>
struct Fragment {
  static constexpr int kValues = kColumns;
  static constexpr int kRows = 1;

  TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }
  TCGEN05_DEVICE static constexpr int key(int i) { return i; }
  TCGEN05_DEVICE static int row(int /*slot*/) { return static_cast<int>(threadIdx.x % kTileRows); }
  TCGEN05_DEVICE static int half() { return static_cast<int>(threadIdx.x / kTileRows % kHalves); }
  TCGEN05_DEVICE static int first_column() { return half() * kColumns; }
};

}  // namespace fmha::detail::backward::blackwell
