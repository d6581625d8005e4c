#pragma once

#include "epilogue/output.cuh"
#include "sm100/config.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that rescales the outputs between key blocks and writes them after the last, which
/// keeps both jobs off the softmax's critical path.
template <class Config, class Form>
class CorrectionGroup {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE CorrectionGroup(const Parameters& parameters, Shared<Config, Form>& shared)
      : parameters_(parameters), shared_(shared) {}

  TCGEN05_DEVICE void run() {
    TurnCursor turn;
    for (typename Form::Cursor cursor(parameters_, shared_.board); cursor.valid(); ++cursor) {
      const Work work = *cursor;
      for (int block = work.last_block; block >= work.first_block; --block, ++turn) {
#pragma unroll 1
        for (int tile = 0; tile < Config::kQueryTiles; ++tile)
          correct(work, tile, turn, block == work.first_block);
      }
    }
  }

 private:
  using Work = typename Form::Work;
  using Element = typename Config::Element;
  static constexpr int kChunk = 32;
  using Chunk = layout::Row<kChunk>;

  TCGEN05_DEVICE void correct(const Work& work, int tile, TurnCursor turn, bool is_last_block) {
    shared_.factor_ring[tile].wait_full(turn);
    const float factor = shared_.factors[tile][own_row()];
    shared_.factor_ring[tile].empty(turn).arrive();

    shared_.output[tile].wait_full(turn);
    tcgen05::fence_after_thread_sync();
    if (is_last_block) {
      write(work, tile, factor);
    } else if (__any_sync(~0U, factor != 1) != 0) {
      for_each_chunk(tile, factor, [&](const Chunk& chunk, int column) {
        store_row(Tmem<Config>::output(tile), chunk, column);
      });
    }
    tcgen05::fence_before_thread_sync();
    shared_.output[tile].empty(turn).arrive();
  }

  TCGEN05_DEVICE void for_each_chunk(int tile, float factor, const auto& use) const {
#pragma unroll 1
    for (int column = 0; column < Config::kValueSlice; column += kChunk) {
      Chunk chunk = layout::load_row<kChunk>(Tmem<Config>::output(tile), column);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) chunk[i] *= factor;
      use(chunk, column);
    }
  }

  TCGEN05_DEVICE void write(const Work& work, int tile, float factor) const {
    const Query query = work.query(parameters_, tile, own_row());
    for_each_chunk(tile, factor, [&](const Chunk& chunk, int column) {
      if (work.writes_fp32(parameters_)) {
        const auto out = work.template output<float>(parameters_, query, column);
#pragma unroll
        for (int i = 0; i < kChunk; i += 4)
          out.store(i, float4{chunk[i], chunk[i + 1], chunk[i + 2], chunk[i + 3]});
      } else {
        const auto out = work.template output<Element>(parameters_, query, column);
#pragma unroll
        for (int i = 0; i < kChunk; i += 8) out.store(i, layout::pack8<Element>(chunk, i));
      }
    });
  }

  const Parameters& parameters_;
  Shared<Config, Form>& shared_;
};

}  // namespace fmha::detail::sm100
