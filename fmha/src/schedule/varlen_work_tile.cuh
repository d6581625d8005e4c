#pragma once

#include "problem/rows.hpp"
#include "schedule/varlen_tile.cuh"

namespace fmha::detail {

/// A VarlenTile in shared memory, as the roles see it. kernel/concepts.cuh explains the members.
template <class Config>
class VarlenWorkTile {
 public:
  using Types = typename Config::Types;
  static constexpr bool kIsRagged = true;
  static constexpr bool kTakesMaskArrays = true;

  TCGEN05_DEVICE VarlenWorkTile(const Batch& batch, const QueuedTile& queued)
      : batch_(&batch),
        queued_(&queued),
        first_(entry().blocks.first),
        last_(entry().blocks.last) {}

  [[nodiscard]] TCGEN05_DEVICE KeyBlocks blocks() const {
    return {.first = first_,
            .last = last_,
            .segments_before = entry().blocks.segments_before,
            .segments_after = entry().blocks.segments_after};
  }
  [[nodiscard]] TCGEN05_DEVICE int key_block(int block) const {
    return masks().blocks.is_given() ? queued_->list.block(block) : block;
  }
  [[nodiscard]] TCGEN05_DEVICE MaskBounds bounds() const { return entry().bounds; }
  [[nodiscard]] TCGEN05_DEVICE int sequence() const { return entry().sequence; }
  [[nodiscard]] TCGEN05_DEVICE int kv_head() const { return entry().kv_head; }
  [[nodiscard]] TCGEN05_DEVICE int first_value() const {
    return entry().first_value + Config::first_column();
  }
  [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return entry().splits > 1; }
  [[nodiscard]] TCGEN05_DEVICE bool should_have_keys(int token) const {
    return entry().is_faulty || (!masks().hides_keys && bounds().sees_keys(token));
  }

  [[nodiscard]] TCGEN05_DEVICE int first_token(int tile) const { return entry().first_token[tile]; }
  [[nodiscard]] TCGEN05_DEVICE int last_token(int tile) const { return entry().last_token[tile]; }
  [[nodiscard]] TCGEN05_DEVICE bool needs_mask(int tile, int block) const {
    return entry().needs_mask(tile, block);
  }
  [[nodiscard]] TCGEN05_DEVICE QueryRow row(int tile, int index) const {
    const auto [token_in_tile, head_in_tile] = batch_->packing.heads.divide(index);
    const int token = first_token(tile) + token_in_tile;
    const int head_in_group = entry().first_head_in_group[tile] + head_in_tile;
    return {.token = token,
            .head = entry().first_head + min(head_in_group, batch_->packing.group - 1),
            .exists = token_in_tile < batch_->packing.tokens.value() && token < entry().queries &&
                      head_in_group < batch_->packing.group};
  }
  [[nodiscard]] TCGEN05_DEVICE TensorRow in_tensor(QueryRow row) const {
    return {.batch = entry().batch, .token = entry().first_query + row.token, .head = row.head};
  }

  // For softmax/mask_arrays.cuh.
  [[nodiscard]] TCGEN05_DEVICE const MaskArrays& masks() const { return batch_->masks; }
  [[nodiscard]] TCGEN05_DEVICE bool needs_mask_arrays(int tile, int block) const {
    return masks().is_given && needs_mask(tile, block) && bounds().keys > 0;
  }
  /// For a padding row, it is a row that exists.
  [[nodiscard]] TCGEN05_DEVICE TensorRow nearest_in_tensor(QueryRow row) const {
    row.token = min(row.token, entry().queries - 1);
    return in_tensor(row);
  }
  [[nodiscard]] TCGEN05_DEVICE int own_key(TensorRow row) const {
    return row.token - entry().first_query + entry().own_key;
  }
  [[nodiscard]] TCGEN05_DEVICE int first_tree_key() const { return entry().extra_keys; }

  // For PagedKv.
  [[nodiscard]] TCGEN05_DEVICE KeyRange seen_keys() const { return entry().seen; }
  [[nodiscard]] TCGEN05_DEVICE int first_key() const { return entry().first_key; }
  [[nodiscard]] TCGEN05_DEVICE bool is_sole_reader() const { return entry().is_sole_reader; }

  /// For SplitKvEpilogue: which of the batch's partial results this split writes for a row.
  [[nodiscard]] TCGEN05_DEVICE std::int64_t partial(QueryRow row, int heads) const {
    return entry().first_partial + (std::int64_t{row.token} * heads + row.head) * entry().splits;
  }

 private:
  [[nodiscard]] TCGEN05_DEVICE const VarlenTile& entry() const { return queued_->tile; }

  const Batch* batch_;
  const QueuedTile* queued_;
  // Every step needs these two, so they stay in registers.
  int first_;
  int last_;
};

}  // namespace fmha::detail
