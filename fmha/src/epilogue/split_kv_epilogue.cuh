#pragma once

#include <type_traits>

#include "epilogue/combine_row.cuh"
#include "epilogue/direct_epilogue.cuh"
#include "schedule/varlen_scheduler.cuh"

namespace fmha::detail {

/// The Epilogue for sequences whose keys may be split among CTAs. A split writes a partial result
/// to the workspace, in fp32. When all CTAs are done, they share the rows out and combine them.
/// kernel/concepts.cuh explains the members.
template <class Config>
class SplitKvEpilogue : public DirectEpilogue<Config> {
  using Direct = DirectEpilogue<Config>;
  using Scheduler = VarlenScheduler<Config>;

 public:
  struct Storage {
    GridSync::Rank rank;
  };

  void plan(const Call& call, const Scheduler& scheduler, WorkspaceArena& workspace) {
    const std::size_t partials = scheduler.batch().max_partials;
    outputs_ = workspace.take<float>(partials * call.problem.value_dim);
    lses_ = workspace.take<Lse>(partials);
    heads_ = Divisor(call.problem.heads);
  }

  [[nodiscard]] TCGEN05_DEVICE bool writes_fp32(const Problem& problem, const auto& work) const {
    return problem.out_is_fp32 || work.is_split();
  }

  template <class Element>
  [[nodiscard]] TCGEN05_DEVICE OutputRow<Element> output(const Problem& problem, const auto& work,
                                                         QueryRow row, int column) const {
    OutputRow<Element> out = Direct::template output<Element>(problem, work, row, column);
    if constexpr (std::is_same_v<Element, float>) {
      if (work.is_split())
        out.start = outputs_ + work.partial(row, problem.heads) * problem.value_dim +
                    work.first_value() + column;
    }
    return out;
  }

  TCGEN05_DEVICE void write_lse(const Problem& problem, const auto& work, QueryRow row,
                                Lse lse) const {
    if (!work.is_split()) return Direct::write_lse(problem, work, row, lse);
    if (row.exists && work.first_value() == 0) lses_[work.partial(row, problem.heads)] = lse;
  }

  TCGEN05_DEVICE void finish(const Problem& problem, const Scheduler& scheduler, Storage& storage,
                             int warp, int warps) const {
    const Batch& batch = scheduler.batch();
    if (batch.max_partials == 0) return;
    const int rows = batch.planned != nullptr
                         ? batch.planned[batch.last_entry()].first_split_row
                         : batch.uniform.first_split_row * static_cast<int>(batch.given.count);
    if (rows == 0) return;
    tcgen05::bar_sync(kCombineBarrier, warps * tcgen05::kWarpThreads);
    if (warp == 0 && tcgen05::lane_index() == 0) storage.rank = scheduler.sync().finish();
    __syncwarp();
    tcgen05::bar_sync(kCombineBarrier, warps * tcgen05::kWarpThreads);
    const GridSync::Rank rank = storage.rank;
    if (rank.count == 0) return;

    // If there are few rows, several warps share each, but no warp gets two.
    constexpr int kLog2MostSharers = 4;
    const int all_warps = warps * rank.count;
    const int log2_sharers =
        std::clamp(__clz(rows - 1) - __clz(all_warps) - 1, 0, kLog2MostSharers);
#pragma unroll 1
    for (int item = warp * rank.count + rank.index; item < rows << log2_sharers;
         item += all_warps) {
      const int index = item >> log2_sharers;
      const FoundSequence found =
          find_sequence<&Sequence::first_split_row>(batch, batch.uniform_split_rows, index);
      combine(problem, batch, found, index - found.sequence.first_split_row,
              {.index = item - (index << log2_sharers), .count = 1 << log2_sharers});
    }
  }

 private:
  // `index` counts the heads of the sequence's tokens. Called by a whole warp.
  TCGEN05_DEVICE void combine(const Problem& problem, const Batch& batch,
                              const FoundSequence& found, int index, RowShare share) const {
    const Sequence& sequence = found.sequence;
    const std::int64_t first = sequence.first_partial + index * sequence.splits;
    const auto [token, head] = heads_.divide(index);
    const TensorRow row{.batch = batch.given.query_offsets == nullptr ? found.index : 0,
                        .token = sequence.first_query + token,
                        .head = head};

    const MaskBounds bounds = problem.mask.bounds(sequence.queries, sequence.keys);
    const float* outputs = outputs_ + first * problem.value_dim;
    combine_row<typename Config::Types>(
        problem, row, share, sequence.splits, !batch.masks.hides_keys && bounds.sees_keys(token),
        [&](int split) { return lses_[first + split]; },
        [&](int split, int column) {
          return *reinterpret_cast<const float4*>(outputs + (split * problem.value_dim + column));
        });
  }

  float* outputs_;
  Lse* lses_;
  Divisor heads_;
};

}  // namespace fmha::detail
