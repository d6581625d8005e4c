#pragma once

#include "kernel/kernel.cuh"

// What the converters share. kernel/concepts.cuh says what they are for.
namespace fmha::detail::fp8 {

/// Takes every block of one operand from the converter's ring to the MMAs'. Called by whole warps,
/// each of which does its share in `convert(loaded, converted)`.
template <class K, int kLoadedStages>
TCGEN05_DEVICE void convert_blocks(const Params<K>& params, CommonStorage<K>& storage,
                                   const auto* loaded, tcgen05::Ring<kLoadedStages>& loaded_ring,
                                   auto* converted, tcgen05::Ring<K::kKvStages>& ring,
                                   const auto& convert) {
  tcgen05::RingCursor<kLoadedStages> from;
  tcgen05::RingCursor<K::kKvStages> to;
  for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor) {
    const KeyBlocks blocks = (*cursor).blocks();
#pragma unroll 1
    for (int left = blocks.last - blocks.first; left >= 0; --left, ++from, ++to) {
      loaded_ring.wait_full(from);
      ring.wait_empty(to);
      convert(loaded[from.stage()], converted[to.stage()]);
      // MMAs will read what this has written, and TMA will overwrite what it has read.
      tcgen05::fence_proxy_async();
      __syncwarp();
      ring.full(to).arrive_if(tcgen05::lane_index() == 0);
      loaded_ring.empty(from).arrive_if(tcgen05::lane_index() == 0);
    }
  }
}

}  // namespace fmha::detail::fp8
