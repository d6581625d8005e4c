#pragma once

#include "kernel/kernel.cuh"

// What the converters share. kernel/concepts.cuh says what they are for.
namespace fmha::detail::fp8 {

/// A place in the converter's rings, and in those of the MMAs.
template <class Config>
class BlockConverter {
 public:
  /// Called by whole warps, each of which does its share in `convert(loaded, converted)`.
  TCGEN05_DEVICE void convert_next(const auto* loaded, auto& loaded_ring, auto* converted,
                                   auto& ring, const auto& convert) const {
    loaded_ring.wait_full(from_);
    ring.wait_empty(to_);
    convert(loaded[from_.stage()], converted[to_.stage()]);
    // MMAs will read what this has written, and TMA will overwrite what it has read.
    tcgen05::fence_proxy_async();
    __syncwarp();
    ring.full(to_).arrive_if(tcgen05::lane_index() == 0);
    loaded_ring.empty(from_).arrive_if(tcgen05::lane_index() == 0);
  }

  /// Calls `visit(converter)` at each of the CTA's blocks.
  template <class K>
  TCGEN05_DEVICE static void for_each_block(const Params<K>& params, CommonStorage<K>& storage,
                                            const auto& visit) {
    BlockConverter at;
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor) {
      const KeyBlocks blocks = (*cursor).blocks();
#pragma unroll 1
      for (int left = blocks.last - blocks.first; left >= 0; --left, ++at.from_, ++at.to_)
        visit(at);
    }
  }

 private:
  tcgen05::RingCursor<Config::kConverterStages> from_;
  tcgen05::RingCursor<Config::kKvStages> to_;
};

}  // namespace fmha::detail::fp8
