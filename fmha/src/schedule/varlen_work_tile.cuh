#pragma once

#include "problem/rows.hpp"
#include "schedule/varlen_tile.cuh"

namespace fmha::detail {

/// A VarlenTile in shared memory, as the roles see it. kernel/concepts.cuh explains the members.
template <class Config>
class VarlenWorkTile {
 public:
  static constexpr bool kIsRagged = true;

  TCGEN05_DEVICE VarlenWorkTile(const GqaPacking& packing, const VarlenTile& tile)
      : packing_(&packing), tile_(&tile), first_(tile.blocks.first), last_(tile.blocks.last) {}

  [[nodiscard]] TCGEN05_DEVICE KeyBlocks blocks() const {
    return {.first = first_,
            .last = last_,
            .segments_before = tile_->blocks.segments_before,
            .segments_after = tile_->blocks.segments_after};
  }
  [[nodiscard]] TCGEN05_DEVICE MaskBounds bounds() const { return tile_->bounds; }
  [[nodiscard]] TCGEN05_DEVICE int sequence() const { return tile_->sequence; }
  [[nodiscard]] TCGEN05_DEVICE int kv_head() const { return tile_->kv_head; }
  [[nodiscard]] TCGEN05_DEVICE int first_value() const {
    return tile_->first_value + Config::first_column();
  }
  [[nodiscard]] TCGEN05_DEVICE bool is_split() const { return tile_->splits > 1; }
  [[nodiscard]] TCGEN05_DEVICE bool is_faulty() const { return tile_->is_faulty; }

  [[nodiscard]] TCGEN05_DEVICE int first_token(int tile) const { return tile_->first_token[tile]; }
  [[nodiscard]] TCGEN05_DEVICE int last_token(int tile) const { return tile_->last_token[tile]; }
  [[nodiscard]] TCGEN05_DEVICE bool needs_mask(int tile, int block) const {
    const auto [first, count] = tile_->unmasked[tile];
    return static_cast<unsigned>(block - first) >= count;
  }
  [[nodiscard]] TCGEN05_DEVICE QueryRow row(int tile, int index) const {
    const auto [token_in_tile, head_in_tile] = packing_->heads.divide(index);
    const int token = first_token(tile) + token_in_tile;
    const int head_in_group = tile_->first_head_in_group[tile] + head_in_tile;
    return {.token = token,
            .head = kv_head() * packing_->group + min(head_in_group, packing_->group - 1),
            .exists = token_in_tile < packing_->tokens && token < tile_->queries &&
                      head_in_group < packing_->group};
  }
  [[nodiscard]] TCGEN05_DEVICE TensorRow in_tensor(QueryRow row) const {
    return {.batch = tile_->batch, .token = tile_->first_query + row.token, .head = row.head};
  }

  // For PagedKv.
  [[nodiscard]] TCGEN05_DEVICE int first_key() const { return tile_->first_key; }
  [[nodiscard]] TCGEN05_DEVICE bool is_sole_reader() const { return tile_->is_sole_reader; }

  /// For SplitKvEpilogue: which of the batch's partial results this split writes for a row.
  [[nodiscard]] TCGEN05_DEVICE std::int64_t partial(QueryRow row, int heads) const {
    return tile_->first_partial + (std::int64_t{row.token} * heads + row.head) * tile_->splits;
  }

 private:
  const GqaPacking* packing_;
  const VarlenTile* tile_;
  // Every step needs these two, so they stay in registers.
  int first_;
  int last_;
};

}  // namespace fmha::detail
