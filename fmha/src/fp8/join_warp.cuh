#pragma once

#include "fp8/decode_warp.cuh"

namespace fmha::detail::fp8 {

/// The warp of decode.cu that joins the consumers' partial results and writes the rows. That takes
/// as long as several blocks, and the consumers go on meanwhile.
template <class K>
class JoinWarp {
  using Storage = DecodeStorage<K>;
  using Tile = typename Storage::Tile;
  using Output = sm90::Fragment<K::kValueSlice>;

 public:
  TCGEN05_DEVICE static void run(const Params<K>& params, Storage& storage) {
    InLocalMemory<typename Tile::Carry> carry;
    Tile tile(params, storage, carry, 0);
    tcgen05::RingCursor<1> at;
    wait_for_previous_kernel();
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor, ++at) {
      const auto work = *cursor;
      tile.read_descales(work);
      storage.partial_ring.wait_full(at);
      join(storage, tile, work);
      storage.partial_ring.empty(at).arrive();
      tile.write_output(work, tile.finish_softmax(work));
    }
  }

 private:
  // It leaves the output in an accumulator's usual order.
  TCGEN05_DEVICE static void join(const Storage& storage, Tile& tile, const auto& work) {
    tile.softmax = storage.partials[0].softmax[tcgen05::lane_index()];
#pragma unroll
    for (int slot = 0; slot < Output::kRows; ++slot) {
      // Most tiles have no rows in their second half, and this warp can be the limit.
      if (slot > 0 && __any_sync(~0U, tile.row(work, slot).exists) == 0) {
#pragma unroll
        for (int i = 2 * slot; i < Output::kValues; i += 4) tile.output[i] = tile.output[i + 1] = 0;
        continue;
      }
      float weights[K::kConsumerWarps] = {1};
#pragma unroll
      for (int warp = 1; warp < K::kConsumerWarps; ++warp) {
        const auto [own, other] = tile.softmax.absorb(
            slot, storage.partials[warp].softmax[tcgen05::lane_index()], tile.scoring());
#pragma unroll
        for (int before = 0; before < warp; ++before) weights[before] *= own;
        weights[warp] = other;
      }
#pragma unroll
      for (int i = 2 * slot; i < Output::kValues; i += 4) {
        float2 sum{};
#pragma unroll
        for (int warp = 0; warp < K::kConsumerWarps; ++warp) {
          const float* row = storage.partials[warp].output[Output::row(slot) % K::kTileRows];
          sum = tcgen05::fma_f32x2(
              reinterpret_cast<const float2&>(row[Output::first_column() + Output::key(i)]),
              both(weights[warp]), sum);
        }
        tile.output[i] = sum.x;
        tile.output[i + 1] = sum.y;
      }
    }
  }
};

}  // namespace fmha::detail::fp8
