#pragma once

#include <numeric>

#include "load/operands.cuh"
#include "load/tensor_maps.hpp"
#include "problem/call.hpp"
#include "schedule/varlen_tile.cuh"

namespace fmha::detail {

/// Loads blocks of keys or values from dense, packed or paged tensors. It is a kernel parameter.
///
/// A block comes in *runs* that stay within a page, one to each lane. A key is *live* if some query
/// of its sequence sees it. Any other slot may hold a NaN, which a weight of 0 would not cancel. So
/// V's block at either end comes in shorter runs, down to single rows, and those that are not live
/// come from outside the tensor, where TMA reads zeros. In K the mask takes care of them.
class BlockLoader {
 public:
  Status prepare(const Call& call, const layout::SmemLayout& k_tile,
                 const layout::SmemLayout& v_tile) {
    const Arguments& arguments = call.arguments;
    const int block_keys = k_tile.rows;
    const bool is_paged = arguments.sequences.pages.data != nullptr;
    page_keys_ = Divisor(static_cast<int>(arguments.k.shape.seq));
    pages_ = static_cast<unsigned>(arguments.k.shape.batch);
    run_keys_ = is_paged ? std::gcd(page_keys_.value(), block_keys) : block_keys;
    return first_failure({encode_map(k_tile, arguments.k, run_keys_, k_),
                          encode_map(v_tile, arguments.v, run_keys_, v_),
                          encode_map(v_tile, arguments.v, kShortRun, v_short_),
                          encode_map(v_tile, arguments.v, 1, v_row_)});
  }

  /// Fills a tile once `await_buffer()` has returned. Called by a whole warp.
  template <class Element, layout::SmemLayout kLayout>
  TCGEN05_DEVICE void load(layout::SmemTile<Element, kLayout>& tile, const Sequences& given,
                           const Unit& unit, int block, tcgen05::Mbarrier& loaded,
                           const auto& await_buffer) const {
    constexpr bool kIsV = kLayout.major == layout::Major::mn;
    constexpr int kKeys = kIsV ? kLayout.columns : kLayout.rows;
    const int first = block * kKeys;
    // The live rows of the tile.
    const int begin = most(unit.band.first_key(0) - first, 0);
    const int end = least(unit.band.keys - first, kKeys);
    const bool is_edge = kIsV && (begin > 0 || end < kKeys);
    const int lane = tcgen05::lane_index();

    const int run = is_edge ? kShortRun : run_keys_;
    const int row = lane * run;
    const bool has_live = most(row, begin) < least(row + run, end);
    const Spot spot = has_live ? find(given, unit, first + row) : kNowhere;
    await_buffer();
    if (lane == 0) loaded.arrive_expect(sizeof tile);
    const bool is_mixed = is_edge && has_live && (row < begin || row + run > end);
    if (row < kKeys && !is_mixed)
      copy(tile, row, !kIsV ? k_ : is_edge ? v_short_ : v_, unit, spot, loaded);

    if constexpr (kIsV) {
      for (unsigned mixed = __ballot_sync(~0U, is_mixed); mixed != 0; mixed &= mixed - 1) {
        const int owner = __ffs(static_cast<int>(mixed)) - 1;
        const int own_row = owner * kShortRun + lane;
        const Spot own{.token = __shfl_sync(~0U, spot.token, owner) + lane,
                       .entry = __shfl_sync(~0U, spot.entry, owner)};
        if (lane < kShortRun)
          copy(tile, own_row, v_row_, unit,
               own_row >= begin && own_row < end ? own : Spot{kNowhere}, loaded);
      }
    }
    __syncwarp();
  }

 private:
  static constexpr int kShortRun = 16;

  /// Coordinates on the tensor's seq and batch axes.
  struct Spot {
    int token;
    int entry;
  };
  static constexpr Spot kNowhere{.token = 0, .entry = -1};

  [[nodiscard]] TCGEN05_DEVICE Spot find(const Sequences& given, const Unit& unit, int key) const {
    if (given.pages.data == nullptr)
      return {.token = unit.first_key + key,
              .entry = given.key_offsets == nullptr ? unit.sequence : 0};
    const auto [column, token] = page_keys_.divide(key);
    const int page = __ldg(given.pages.data + unit.sequence * given.pages.stride + column);
    if (static_cast<unsigned>(page) < pages_) return {.token = token, .entry = page};
    if (given.faults != nullptr) atomicOr(given.faults, kBadPage);
    return kNowhere;
  }

  template <class Element, layout::SmemLayout kLayout>
  TCGEN05_DEVICE static void copy(layout::SmemTile<Element, kLayout>& tile, int row,
                                  const CUtensorMap& map, const Unit& unit, Spot spot,
                                  tcgen05::Mbarrier& loaded) {
    constexpr int kPanels = kLayout.panels();
    constexpr int kWidth = kLayout.panel_width();
    constexpr bool kIsV = kLayout.major == layout::Major::mn;
    const int column = kIsV ? unit.first_value : 0;
    const auto copy_with = [&, head = unit.kv_head](auto... policy) {
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        tcgen05::tma_load(
            static_cast<Element*>(tile.panel(panel)) + row * kWidth, map,
            tcgen05::Coordinates{column + panel * kWidth, spot.token, head, spot.entry}, loaded,
            policy...);
      }
    };
    // Even the normal policy slows loads that several CTAs make.
    if (unit.is_sole_reader) {
      copy_with(tcgen05::cache_policy<tcgen05::Eviction::first>());
    } else {
      copy_with();
    }
  }

  CUtensorMap k_;
  CUtensorMap v_;
  CUtensorMap v_short_;
  CUtensorMap v_row_;
  Divisor page_keys_;
  unsigned pages_;
  int run_keys_;
};

}  // namespace fmha::detail
