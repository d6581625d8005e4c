#pragma once

#include <layout/tiles.cuh>
#include <tcgen05/tcgen05.cuh>

#include "backward/storage.cuh"

namespace fmha::detail::backward::blackwell {

/// Chosen by what fits and by the profiler's model. None has been timed on a card.
constexpr PassShape shape_of(Pass pass, int width) {
  if (width == kMaxWidth && sums_gradients(pass))
    return {.step_rows = 64, .swaps_buffers = true, .borrows_room = true};
  if (width == kMaxWidth) return {.step_rows = 64, .second_stages = 3};
  if (width == 128 && pass == Pass::dq) return {.step_rows = 128, .first_stages = 3};
  if (width == 128) return {.step_rows = 128, .swaps_buffers = pass == Pass::dk_dv};
  return {.step_rows = 128, .stationary_stages = 2, .first_stages = 4, .second_stages = 4};
}

/// Two warpgroups compute the weights. Each has a slice of the columns of S and dP, and each of
/// its threads one row of that.
template <class Element, Pass kPass, int kWidth>
struct Config : CommonConfig<Element, kPass, kWidth, shape_of(kPass, kWidth), kTileRows> {
  static constexpr int kSlices = 2;  // Four were no faster in the model.
  static constexpr int kWeightThreads = kSlices * tcgen05::kWarpgroupThreads;
  static constexpr int kThreads = kWeightThreads + tcgen05::kWarpgroupThreads;
  static constexpr int kPolynomialPairs = kPass == Pass::dk_dv && kWidth == 128 ? 3 : 2;
  static constexpr int kSliceRows = Config::kStepRows / kSlices;

  // TMEM holds S, dP, the sums of dS, and the sums of P.
  static constexpr int kProductColumns = Config::kStepRows;
  static constexpr int kFirstSumColumn = 2 * kProductColumns;
  static constexpr int kSecondSumColumn = kFirstSumColumn + (Config::kSumsGradients ? kWidth : 0);
  static constexpr int kSpareColumn = kSecondSumColumn + (Config::kSumsWeights ? kWidth : 0);
  /// Then a thread rounds P and dS into the columns that they came from. Otherwise they have
  /// columns of their own, and the next step's products run meanwhile, which takes a third stage.
  static constexpr bool kRoundsInPlace = Config::kFirstStages < 3 && Config::kSumsGradients;
  static_assert(kSpareColumn + (kRoundsInPlace ? 0 : Config::kStepRows) <= tcgen05::kTmemColumns);
  /// An MMA of 64 columns waits for an A in shared memory, so what TMEM is left at its end holds
  /// this many columns of the first stationary operand.
  static constexpr int kHeldColumns = kWidth == kMaxWidth ? 192 : 0;
  static_assert(!Config::kBorrowsRoom || kHeldColumns * kTileRows > Config::kStepRows * kWidth);
  static constexpr auto kProduct = layout::c_fragment({.m = kTileRows, .n = Config::kStepRows});
  static constexpr auto kRounded =
      layout::p_fragment({.m = kTileRows, .n = kSliceRows, .type = tcgen05::kTypeOf<Element>});
  static constexpr auto kSum = layout::c_fragment({.m = kTileRows, .n = kWidth});
};

inline constexpr int kRowSumColumns = 16;  // The narrowest MMA's.

/// The CTA allocates all of tensor memory, so it begins at address 0.
template <class K>
struct Tmem {
  using Product = layout::TmemTile<float, K::kProduct>;
  using Rounded = layout::TmemTile<typename K::Element, K::kRounded>;
  using RowSumTile =
      layout::TmemTile<float, layout::c_fragment({.m = kTileRows, .n = kRowSumColumns})>;
  using Sum = layout::TmemTile<float, K::kSum>;

  TCGEN05_DEVICE static Product s() { return {column(0)}; }
  TCGEN05_DEVICE static Product dp() { return {column(K::kProductColumns)}; }
  TCGEN05_DEVICE static Rounded p(int slice) { return rounded(0, slice); }
  TCGEN05_DEVICE static Rounded ds(int slice) { return rounded(1, slice); }
  TCGEN05_DEVICE static Sum of_gradients() { return {column(K::kFirstSumColumn)}; }
  TCGEN05_DEVICE static Sum of_weights() { return {column(K::kSecondSumColumn)}; }
  TCGEN05_DEVICE static auto held() {
    constexpr auto kHeld = layout::a_fragment(
        {.m = kTileRows, .n = K::kHeldColumns, .type = tcgen05::kTypeOf<typename K::Element>});
    constexpr int kFirst = tcgen05::kTmemColumns - kHeld.column_count;
    static_assert(kFirst >= K::kSpareColumn + std::max(2 * kRowSumColumns, K::kSliceRows));
    return layout::TmemTile<typename K::Element, kHeld>{column(kFirst)};
  }
  /// The dq pass has no P. It has dS times ones there, and each slice's other RowSums.
  TCGEN05_DEVICE static RowSumTile row_sums() { return {column(K::kSpareColumn)}; }
  TCGEN05_DEVICE static RowSumTile other_sums() {
    return {column(K::kSpareColumn + kRowSumColumns)};
  }

 private:
  TCGEN05_DEVICE static Rounded rounded(int product, int slice) {
    const int in_place = product * K::kProductColumns + slice * K::kSliceRows;
    return {column(K::kRoundsInPlace ? in_place : K::kSpareColumn + in_place / 2)};
  }
  TCGEN05_DEVICE static tcgen05::Address column(int index) {
    return tcgen05::Address{}.offset(0, index);
  }
};

template <class K>
struct Storage : CommonStorage<K> {
  [[no_unique_address]] Ones<K, layout::smem_tile<typename K::Element>(kRowSumColumns, 16,
                                                                       layout::Major::k)> ones;
  // Each of these ends a phase in every step, if its kernel uses it.
  tcgen05::Mbarrier s_ready;
  tcgen05::Mbarrier s_used;  // The next S may be written, after any MMA that reads P from there.
  tcgen05::Mbarrier p_half_ready;  // The first half of each slice, if P is rounded in place.
  tcgen05::Mbarrier dp_ready;
  tcgen05::Mbarrier dp_used;
  tcgen05::Mbarrier ds_ready;  // Unless they are rounded in place, these two stand for P too.
  tcgen05::Mbarrier ds_used;
  tcgen05::Ring<1> sums;
  tcgen05::Address tmem;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    constexpr int kIssuer = 1;
    constexpr int kWarps = K::kWeightThreads / tcgen05::kWarpThreads;
    this->init_common(kWarps + kIssuer, kWarps + kIssuer, kIssuer);
    sums.init(kIssuer, K::kWeightThreads);
    tcgen05::init_barriers(kIssuer, s_ready, dp_ready, ds_used);
    tcgen05::init_barriers(K::kWeightThreads, s_used, p_half_ready, dp_used, ds_ready);
  }
};

/// What a thread holds of S or dP, as backward/weights.cuh wants it described.
template <int kColumns>
struct Fragment {
  static constexpr int kValues = kColumns;
  static constexpr int kRows = 1;
  static constexpr int kRowStep = 0;

  TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }
  TCGEN05_DEVICE static constexpr int key(int i) { return i; }
  TCGEN05_DEVICE static int row(int /*slot*/) { return static_cast<int>(threadIdx.x % kTileRows); }
  TCGEN05_DEVICE static int slice() { return static_cast<int>(threadIdx.x / kTileRows); }
  TCGEN05_DEVICE static int first_column() { return slice() * kColumns; }
};

}  // namespace fmha::detail::backward::blackwell
