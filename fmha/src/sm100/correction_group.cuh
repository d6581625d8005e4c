#pragma once

#include "epilogue/local_memory.cuh"
#include "epilogue/output.cuh"
#include "sm100/storage.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that rescales the outputs between key blocks and writes them after the last, which
/// keeps both jobs off the softmax's critical path.
template <class K>
class CorrectionGroup {
 public:
  TCGEN05_DEVICE CorrectionGroup(const Params<K>& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    InLocalMemory<Carry> carry;
    tcgen05::RingCursor<1> at;
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor) {
      const WorkTile work = *cursor;
      for (int block = work.blocks().last; block > work.blocks().first; --block, ++at) {
#pragma unroll 1
        for (int tile = 0; tile < K::kQueryTiles; ++tile) rescale(tile, at);
      }
#pragma unroll 1
      for (int tile = 0; tile < K::kQueryTiles; ++tile) finish(work, tile, at, *carry);
      ++at;
    }
  }

 private:
  using WorkTile = typename K::WorkTile;
  using Element = typename K::Element;
  static constexpr int kChunk = 32;
  using Chunk = layout::Row<kChunk>;

  /// This thread's rows, summed over a long row's earlier segments.
  struct Carry {
    alignas(16) Chunk chunks[K::kQueryTiles][K::kValueSlice / kChunk];
  };

  TCGEN05_DEVICE void rescale(int tile, tcgen05::RingCursor<1> at) {
    storage_.factor_ring[tile].wait_full(at);
    const float factor = storage_.factors[tile][own_row()];
    storage_.factor_ring[tile].empty(at).arrive();
    acquire_output(tile, at);
    if (__any_sync(~0U, factor != 1) != 0) {
      for_each_chunk(tile, factor, [&](const Chunk& chunk, int column) {
        store_row(Tmem<K>::output(tile), chunk, column);
      });
    }
    release_output(tile, at);
  }

  TCGEN05_DEVICE void finish(const WorkTile& work, int tile, tcgen05::RingCursor<1> at,
                             Carry& carry) {
    const KeyBlocks blocks = work.blocks();
    storage_.factor_ring[tile].wait_full(at);
    const float factor = storage_.factors[tile][own_row()];
    const float carry_factor = blocks.resumes() ? storage_.carry_factors[tile][own_row()] : 0;
    storage_.factor_ring[tile].empty(at).arrive();
    acquire_output(tile, at);
    const QueryRow row = work.row(tile, own_row());
    for_each_chunk(tile, factor, [&](Chunk& chunk, int column) {
      Chunk& earlier = carry.chunks[tile][column / kChunk];
      if (blocks.resumes()) [[unlikely]] {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) chunk[i] = fmaf(earlier[i], carry_factor, chunk[i]);
      }
      if (blocks.continues()) [[unlikely]] {
        earlier = chunk;
      } else {
        write(work, row, chunk, column);
      }
    });
    release_output(tile, at);
  }

  TCGEN05_DEVICE void acquire_output(int tile, tcgen05::RingCursor<1> at) const {
    storage_.output[tile].wait_full(at);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void release_output(int tile, tcgen05::RingCursor<1> at) const {
    tcgen05::fence_before_thread_sync();
    storage_.output[tile].empty(at).arrive();
  }

  TCGEN05_DEVICE void for_each_chunk(int tile, float factor, const auto& use) const {
#pragma unroll 1
    for (int column = 0; column < K::kValueSlice; column += kChunk) {
      Chunk chunk = layout::load_row<kChunk>(Tmem<K>::output(tile), column);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) chunk[i] *= factor;
      use(chunk, column);
    }
  }

  TCGEN05_DEVICE void write(const WorkTile& work, QueryRow row, const Chunk& chunk,
                            int column) const {
    const Problem& problem = params_.problem;
    if (params_.epilogue.writes_fp32(problem, work)) {
      const auto out = params_.epilogue.template output<float>(problem, work, row, column);
#pragma unroll
      for (int i = 0; i < kChunk; i += 4)
        out.store(i, float4{chunk[i], chunk[i + 1], chunk[i + 2], chunk[i + 3]});
    } else {
      const auto out = params_.epilogue.template output<Element>(problem, work, row, column);
      const auto word = [&](int i) { return round_output<Element>(chunk[i], chunk[i + 1]); };
#pragma unroll
      for (int i = 0; i < kChunk; i += 8)
        out.store(i, uint4{word(i), word(i + 2), word(i + 4), word(i + 6)});
    }
  }

  const Params<K>& params_;
  Storage<K>& storage_;
};

}  // namespace fmha::detail::sm100
