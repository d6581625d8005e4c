#pragma once

#include "sm90/query_tile.cuh"

namespace fmha::detail::sm90 {

/// Runs a consumer warpgroup through all of its CTA's work.
///
/// A step computes the scores of one key block and P V of the block before. That chain runs on from
/// one work tile into the next, so the tensor cores do not drain in between. A consumer has a
/// method for each kind of step:
///
///   first       scores only
///   begin_tile  comes before a work tile's inner steps
///   inner       both blocks are of one work tile; it takes one step or more, and returns the
///               next block
///   crossing    the scores begin one work tile, and P V ends the one before and writes it out
///   last        P V only, and the last output
template <class Consumer, class K>
TCGEN05_DEVICE void mainloop(const Params<K>& params, Storage<K>& storage, int tile_index) {
  auto cursor = cursor_of(params, storage);
  if (!cursor.valid()) return;
  InLocalMemory<typename Consumer::Tile::Carry> carry;
  typename Consumer::Tile tile(params, storage, carry, tile_index);
  Consumer consumer(tile, storage, cursor, tile_index);

  auto work = *cursor;
  consumer.first(work);
  while (true) {
    consumer.begin_tile(work);
    for (int block = work.blocks().last - 1; block >= work.blocks().first;)
      block = consumer.inner(work, block);
    ++cursor;
    if (!cursor.valid()) break;
    const auto next = *cursor;
    consumer.crossing(work, next);
    work = next;
  }
  consumer.last(work);
  if constexpr (K::kStagedColumns > 0) tcgen05::bulk_wait_group();
}

}  // namespace fmha::detail::sm90
