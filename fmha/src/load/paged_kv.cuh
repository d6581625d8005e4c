#pragma once

#include <numeric>

#include "load/operands.cuh"
#include "load/tensor_maps.hpp"
#include "problem/call.hpp"
#include "problem/divisor.hpp"
#include "problem/mask_bounds.hpp"

namespace fmha::detail {

/// The fewest keys in a run for which a warp has lanes enough to load a block in one go.
inline constexpr int kPageUnit = 16;

/// kPageUnit rows of one panel of a tile, all NaN in every type of 16 or 8 bits.
struct alignas(16) NanRows {
  std::uint16_t bits[kPageUnit * 64];

  constexpr NanRows() : bits() {
    for (std::uint16_t& element : bits) element = 0x7FFF;
  }
};
static __device__ const NanRows kNanRows;

/// The KvSource for paged, packed or padded keys. kernel/concepts.cuh explains the members.
///
/// Each lane loads one run of a block: as many keys as are sure to share a page, or without pages
/// the whole block. A slot that no query of the sequence sees may hold NaN. In K the mask hides it,
/// but in V a weight of 0 would not. So V's block at either end of a sequence comes in shorter
/// runs, down to single rows, and the unseen ones come from outside the tensor, where TMA reads
/// zeros.
template <class Config>
class PagedKv {
 public:
  static constexpr int kThreads = tcgen05::kWarpThreads;
  static constexpr int kRegisters = 40;

  Status prepare(const Call& call) {
    const Arguments& arguments = call.arguments;
    const Input k = or_stand_in(arguments.k, arguments.q);
    const Input v = or_stand_in(arguments.v, arguments.q);
    table_ = arguments.sequences.pages.data;
    table_stride_ = std::max(arguments.sequences.pages.stride, arguments.sequences.pages.columns);
    faults_ = arguments.sequences.faults;
    is_packed_ = arguments.sequences.key_offsets != nullptr;
    page_keys_ = Divisor(static_cast<int>(k.shape.seq));
    pages_ = static_cast<unsigned>(k.shape.batch);
    const bool has_page_breaks = table_ != nullptr && arguments.sequences.pages.columns > 1;
    run_keys_ = has_page_breaks ? std::gcd(page_keys_.value(), kKeys) : kKeys;
    tensor_end_ = table_ == nullptr && !is_packed_ ? page_keys_.value() : -1;
    return first_failure({encode_kv_map(Config::kK, k, run_keys_, k_),
                          encode_kv_map(Config::kV, v, run_keys_, v_),
                          encode_kv_map(Config::kV, v, kPageUnit, v_short_),
                          encode_kv_map(Config::kV, v, 1, v_row_)});
  }

  template <Operand kOperand>
  [[nodiscard]] TCGEN05_DEVICE const CUtensorMap& map() const {
    return kOperand == Operand::k ? k_ : v_;
  }

  template <Operand kOperand>
  TCGEN05_DEVICE void load(const auto& work, int block, auto& tile, tcgen05::Mbarrier& loaded,
                           const auto& wait_for_tile) const {
    constexpr bool kIsV = kOperand == Operand::v;
    const int first_key = work.key_block(block) * kKeys;
    // The rows of the tile that some query sees.
    const int begin = max(work.seen_keys().begin - first_key, 0);
    const int end = min(work.seen_keys().end - first_key, kKeys);
    const bool is_edge =
        kIsV && (begin > 0 || (end < kKeys && work.seen_keys().end != tensor_end_));
    const int lane = tcgen05::lane_index();
    if (run_keys_ < kPageUnit) [[unlikely]] {
      wait_for_tile();
      return load_small_pages<kOperand>(work, first_key, {begin, end}, is_edge, tile, loaded);
    }

    const int run = is_edge ? kPageUnit : run_keys_;
    const int row = lane * run;
    const bool is_seen = max(row, begin) < min(row + run, end);
    const Location source = is_seen ? locate(work, first_key + row) : Location{0, kOutside};
    wait_for_tile();
    if (lane == 0) loaded.arrive_expect(sizeof tile);
    if constexpr (!kIsV) {
      if (source.entry == kNoSuchPage) [[unlikely]] {
        load_nan(tile, row, loaded);
      } else if (row < kKeys) {
        copy<kOperand>(work, k_, source, tile, row, loaded);
      }
    } else {
      const bool is_partly_seen = is_edge && is_seen && (row < begin || row + run > end);
      if (row < kKeys && !is_partly_seen)
        copy<kOperand>(work, is_edge ? v_short_ : v_, source, tile, row, loaded);
      for (unsigned lanes = __ballot_sync(~0U, is_partly_seen); lanes != 0; lanes &= lanes - 1) {
        const int owner = __ffs(static_cast<int>(lanes)) - 1;
        const int own_row = owner * kPageUnit + lane;
        Location own{.token = __shfl_sync(~0U, source.token, owner) + lane,
                     .entry = __shfl_sync(~0U, source.entry, owner)};
        if (own_row < begin || own_row >= end) own.entry = kOutside;
        if (lane < kPageUnit) copy<kOperand>(work, v_row_, own, tile, own_row, loaded);
      }
    }
    __syncwarp();
  }

 private:
  static constexpr int kKeys = Config::kKeyTile;

  /// Coordinates on the tensor's seq and batch axes.
  struct Location {
    int token;
    int entry;
  };
  // Entries outside the tensor.
  static constexpr int kOutside = -1;
  static constexpr int kNoSuchPage = -2;

  // No map can be made of an empty tensor. No key is seen then, so this memory is never read.
  static Input or_stand_in(const Input& tensor, const Input& q) {
    if (!is_empty(tensor.shape)) return tensor;
    return {.data = q.data, .type = q.type, .shape = {.seq = kPageUnit, .dim = q.shape.dim}};
  }

  [[nodiscard]] TCGEN05_DEVICE Location locate(const auto& work, int key) const {
    if (table_ == nullptr)
      return {.token = work.first_key() + key, .entry = is_packed_ ? 0 : work.sequence()};
    const auto [column, token] = page_keys_.divide(key);
    // Not __ldg: the previous kernel may still have been writing the table when this one started.
    const int page = table_[work.sequence() * table_stride_ + column];
    if (static_cast<unsigned>(page) < pages_) return {.token = token, .entry = page};
    if (faults_ != nullptr) atomicOr(faults_, kBadPage);
    return {.token = 0, .entry = kNoSuchPage};
  }

  // Each lane loads several runs. `seen` counts from the block's first key.
  template <Operand kOperand>
  TCGEN05_DEVICE void load_small_pages(const auto& work, int first_key, KeyRange seen, bool is_edge,
                                       auto& tile, tcgen05::Mbarrier& loaded) const {
    const int run = is_edge ? 1 : run_keys_;
    if (tcgen05::lane_index() == 0) loaded.arrive_expect(sizeof tile);
#pragma unroll 1
    for (int row = tcgen05::lane_index() * run; row < kKeys; row += tcgen05::kWarpThreads * run) {
      const bool is_seen = max(row, seen.begin) < min(row + run, seen.end);
      const Location source = is_seen ? locate(work, first_key + row) : Location{0, kOutside};
      if constexpr (kOperand == Operand::v) {
        copy<kOperand>(work, is_edge ? v_row_ : v_, source, tile, row, loaded);
      } else if (source.entry == kNoSuchPage) {
        load_nan(tile, row, loaded);
      } else {
        copy<kOperand>(work, k_, source, tile, row, loaded);
      }
    }
    __syncwarp();
  }

  template <Operand kOperand>
  TCGEN05_DEVICE static void copy(const auto& work, const CUtensorMap& map, Location source,
                                  auto& tile, int row, tcgen05::Mbarrier& loaded) {
    const tcgen05::Coordinates origin{
        kOperand == Operand::k ? Config::first_column() : work.first_value(), source.token,
        work.kv_head(), source.entry};
    // What no other CTA reads leaves L2 first. Any hint, even "normal", slows loads that are
    // shared.
    if (work.is_sole_reader()) {
      layout::load_lines(tile, row, map, loaded, origin,
                         tcgen05::cache_policy<tcgen05::Eviction::first>());
    } else {
      layout::load_lines(tile, row, map, loaded, origin);
    }
  }

  // The keys of a page that does not exist are NaN, and so is every row that sees one of them.
  TCGEN05_DEVICE void load_nan(auto& tile, int first_row, tcgen05::Mbarrier& loaded) const {
    constexpr int kPanels = Config::kK.panels();
    static_assert(sizeof(NanRows) * kPanels * kKeys == sizeof tile * kPageUnit);
    constexpr int kRowBytes = sizeof(NanRows) / kPageUnit;
#pragma unroll 1
    for (int row = first_row; row < first_row + run_keys_; row += kPageUnit) {
#pragma unroll 1
      for (int panel = 0; panel < kPanels; ++panel) {
        tcgen05::bulk_load(static_cast<std::byte*>(tile.panel(panel)) + row * kRowBytes, &kNanRows,
                           min(run_keys_, kPageUnit) * kRowBytes, loaded);
      }
    }
  }

  CUtensorMap k_;
  CUtensorMap v_;
  CUtensorMap v_short_;  // For kPageUnit rows.
  CUtensorMap v_row_;
  const std::int32_t* table_;
  std::int64_t table_stride_;
  std::uint32_t* faults_;
  Divisor page_keys_;
  unsigned pages_;
  int run_keys_;
  int tensor_end_;  // The key from which TMA reads zeros by itself, or -1.
  bool is_packed_;
};

}  // namespace fmha::detail
