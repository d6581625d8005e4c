#pragma once

#include "epilogue/local_memory.cuh"
#include "epilogue/output.cuh"
#include "sm100/storage.cuh"
#include "softmax/arithmetic.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that rescales the outputs between key blocks and writes them after the last, which
/// keeps both jobs off the softmax's critical path.
template <class K>
class CorrectionGroup {
 public:
  TCGEN05_DEVICE CorrectionGroup(const Params<K>& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    for_each_work_tile([&](const WorkTile& work, tcgen05::RingCursor<1>& at) {
      for (int block = work.blocks().last; block > work.blocks().first; --block, ++at) {
#pragma unroll 1
        for (int tile = 0; tile < K::kQueryTiles; ++tile) rescale(tile, at);
      }
    });
  }

 protected:
  /// `take_steps(work, at)` advances `at` for each time that it takes the outputs.
  TCGEN05_DEVICE void for_each_work_tile(const auto& take_steps) {
    InLocalMemory<Carry> carry;
    tcgen05::RingCursor<1> at;
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor) {
      const WorkTile work = *cursor;
      take_steps(work, at);
#pragma unroll 1
      for (int tile = 0; tile < K::kQueryTiles; ++tile) finish(work, tile, at, *carry);
      ++at;
    }
    if constexpr (K::kStagedColumns > 0) tcgen05::bulk_wait_group();
  }

 private:
  using WorkTile = typename K::WorkTile;
  // The kernels with wide outputs have one query tile, which gives this group twice the registers.
  static constexpr int kChunk = K::kValueSlice > 128 ? 64 : 32;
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
    if constexpr (K::kWeightsAreE4m3 && K::kStagedColumns > 0) {
      if (!blocks.is_segment() && !params_.epilogue.writes_fp32(params_.problem, work) &&
          params_.epilogue.may_stage(work, tile, own_row() | (tcgen05::kWarpThreads - 1))) {
        with_half_type<typename K::Types>(params_.problem.out_is_fp16, [&]<class Half> {
#pragma unroll 1
          for (int first = 0; first < K::kValueSlice; first += K::kStagedColumns) {
#pragma unroll
            for (int i = 0; i < K::kStagedColumns; i += kChunk) {
              const int column = first / K::kStagedColumns * K::kStagedColumns + i;
              __builtin_assume(column % K::kStagedColumns == i);
              Chunk chunk = layout::load_row<kChunk>(Tmem<K>::output(tile), column);
              multiply_pairs(chunk.values, factor);
              write_staged<Half>(work, tile, chunk, column);
            }
          }
        });
        clear_output<K>(tile);
        return release_output(tile, at);
      }
    }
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
        write(work, tile, row, chunk, column);
      }
    });
    if constexpr (K::kWeightsAreE4m3) clear_output<K>(tile);
    release_output(tile, at);
  }

  TCGEN05_DEVICE void acquire_output(int tile, tcgen05::RingCursor<1> at) const {
    storage_.output[tile].template wait_full<K::kScope>(at);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void release_output(int tile, tcgen05::RingCursor<1> at) const {
    signal_issuer<K>(storage_.output[tile].empty(at));
  }

  TCGEN05_DEVICE void for_each_chunk(int tile, float factor, const auto& use) const {
#pragma unroll 1
    for (int column = 0; column < K::kValueSlice; column += kChunk) {
      Chunk chunk = layout::load_row<kChunk>(Tmem<K>::output(tile), column);
      if constexpr (K::kWeightsAreE4m3) {
        multiply_pairs(chunk.values, factor);
      } else {
#pragma unroll
        for (int i = 0; i < kChunk; ++i) chunk[i] *= factor;
      }
      use(chunk, column);
    }
  }

  template <class Half>
  TCGEN05_DEVICE static uint4 rounded(const Chunk& chunk, int first) {
    const auto word = [&](int i) {
      return round_output<Half>(chunk[first + i], chunk[first + i + 1]);
    };
    return {word(0), word(2), word(4), word(6)};
  }

  TCGEN05_DEVICE void write(const WorkTile& work, int tile, QueryRow row, const Chunk& chunk,
                            int column) const {
    const Problem& problem = params_.problem;
    if (params_.epilogue.writes_fp32(problem, work)) {
      const auto out = params_.epilogue.template output<float>(problem, work, row, column);
#pragma unroll
      for (int i = 0; i < kChunk; i += 4)
        out.store(i, float4{chunk[i], chunk[i + 1], chunk[i + 2], chunk[i + 3]});
      return;
    }
    with_half_type<typename K::Types>(problem.out_is_fp16, [&]<class Half> {
      write_halves<Half>(work, tile, row, chunk, column);
    });
  }

  template <class Half>
  TCGEN05_DEVICE void write_halves(const WorkTile& work, int tile, QueryRow row, const Chunk& chunk,
                                   int column) const {
    if constexpr (K::kStagedColumns > 0) {
      if (params_.epilogue.may_stage(work, tile, own_row() | (tcgen05::kWarpThreads - 1)))
        return write_staged<Half>(work, tile, chunk, column);
    }
    const auto out = params_.epilogue.template output<Half>(params_.problem, work, row, column);
#pragma unroll
    for (int i = 0; i < kChunk; i += 8) out.store(i, rounded<Half>(chunk, i));
  }

  // A warp's direct store would touch 32 lines. This hands its rows to TMA, through a stage of its
  // own, and goes on while they are written.
  template <class Half>
  TCGEN05_DEVICE void write_staged(const WorkTile& work, int tile, const Chunk& chunk,
                                   int column) const {
    const int warp = tcgen05::warp_index() % tcgen05::kWarpgroupWarps;
    auto& stage = storage_.stages.of_warp[warp];
    const int in_stage = column % K::kStagedColumns;
    if (in_stage == 0) {
      tcgen05::bulk_wait_group_read();
      __syncwarp();
    }
#pragma unroll
    for (int i = 0; i < kChunk; i += 8)
      reinterpret_cast<uint4&>(stage(tcgen05::lane_index(), in_stage + i)) =
          rounded<Half>(chunk, i);
    if (in_stage + kChunk < K::kStagedColumns) return;
    tcgen05::fence_proxy_async();
    __syncwarp();
    if (tcgen05::elect_one()) {
      const TensorRow first = work.in_tensor(work.row(tile, warp * tcgen05::kWarpThreads));
      layout::store(stage, params_.epilogue.map(),
                    coordinates_of(first, work.first_value() + column - in_stage));
      tcgen05::bulk_commit_group();
    }
    __syncwarp();
  }

  const Params<K>& params_;
  Storage<K>& storage_;
};

}  // namespace fmha::detail::sm100
