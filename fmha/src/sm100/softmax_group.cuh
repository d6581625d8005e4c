#pragma once

#include "epilogue/output.cuh"
#include "sm100/config.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that turns one query tile's scores into weights. Each thread has a whole row.
template <class Config, class Form>
class SoftmaxGroup {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE SoftmaxGroup(const Parameters& parameters, Shared<Config, Form>& shared, int tile)
      : parameters_(parameters), shared_(shared), tile_(tile) {}

  TCGEN05_DEVICE void run() {
    const Problem& problem = parameters_.problem;
    for (typename Form::Cursor cursor(parameters_, shared_.board); cursor.valid(); ++cursor) {
      const Work work = *cursor;
      const auto query = [&] { return work.query(parameters_, tile_, own_row()); };
      Softmax softmax;
      if (Work::kHasStrayRows && !query().exists) softmax.retire(0, problem.scoring);
      for (int block = work.last_block; block >= work.first_block; --block)
        weigh(softmax, work, block);
      const RowResult result = softmax.finish(0, problem, query().head, work.is_split());
      send_factor(result.multiplier);
      work.store_total(parameters_, query(), result);
    }
  }

 private:
  using Work = typename Form::Work;
  struct Share {
    static constexpr int kValues = Config::kKeyTile;
    static constexpr int kRows = 1;
    static constexpr int kThreadsPerRow = 1;

    TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }

    TCGEN05_DEVICE static constexpr int key(int i) { return i; }
  };
  using Softmax = OnlineSoftmax<Share, Config::kPolynomialPairs>;

  TCGEN05_DEVICE void weigh(Softmax& softmax, const Work& work, int block) {
    const Problem& problem = parameters_.problem;
    const ScoreTile span = work.score_tile(parameters_, tile_, block);
    const int buffer = block_at_.buffer(tile_);
    shared_.scores_ready[buffer].wait(block_at_.phase());
    tcgen05::fence_after_thread_sync();
    auto scores = load_row(Tmem<Config>::scores(buffer));

    prepare_scores<Share>(scores.values, problem.scoring, span, 0, [&](int /*slot*/) {
      return work.query(parameters_, tile_, own_row()).token;
    });
    float factor[1];
    softmax.observe(scores.values, problem.scoring, factor);
    if (block != work.last_block) send_factor(factor[0]);

#pragma unroll
    for (int part = 0; part < kWeightParts; ++part) {
      const int first = part * Config::kPartKeys;
      softmax.exponentiate(scores.values, problem.scoring, first, first + Config::kPartKeys);
      store_weights(buffer, scores.template part<Config::kPartKeys>(first), first);
      tcgen05::fence_before_thread_sync();
      shared_.weights_ready[buffer][part].arrive();
    }
    ++block_at_;
  }

  // The commit that announced these scores also covered the P V that last read this buffer.
  TCGEN05_DEVICE void store_weights(int buffer, const layout::Row<Config::kPartKeys>& weights,
                                    int first) {
    if constexpr (Config::kWeightsInTmem) {
      store_row(Tmem<Config>::weights(buffer), weights, first);
    } else {
      store_row(shared_.weights[buffer], weights, first);
    }
  }

  TCGEN05_DEVICE void send_factor(float factor) {
    auto& ring = shared_.factor_ring[tile_];
    ring.wait_empty(factor_turn_);
    shared_.factors[tile_][own_row()] = factor;
    ring.full(factor_turn_).arrive();
    ++factor_turn_;
  }

  const Parameters& parameters_;
  Shared<Config, Form>& shared_;
  int tile_;
  BlockCursor<Config> block_at_;
  TurnCursor factor_turn_;
};

}  // namespace fmha::detail::sm100
