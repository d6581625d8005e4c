#pragma once

#include "sm90/epilogue.cuh"
#include "sm90/ping_pong.cuh"

namespace fmha::detail::sm90 {

/// What a consumer warpgroup keeps and does in any order of work. It takes `kKeys` at a time.
template <class Config, class Form, int kKeys>
class QueryTile {
 public:
  using Parameters = typename Form::Parameters;

  TCGEN05_DEVICE QueryTile(const Parameters& parameters, Shared<Config, Form>& shared, int tile)
      : parameters_(parameters), shared_(shared), tile_(tile) {}

 protected:
  using Element = typename Config::Element;
  using Work = typename Form::Work;
  using ScoreShare = Share<kKeys>;
  using OutputShare = Share<Config::kValueSlice>;
  using Softmax = OnlineSoftmax<ScoreShare, Config::kPolynomialPairs>;
  using Scores = float[ScoreShare::kValues];
  using Weights = std::uint32_t[ScoreShare::kValues / 2];

  struct Results {
    RowResult rows[OutputShare::kRows];
  };

  // Each warp's wait covers only its own reads, so each warp arrives.
  TCGEN05_DEVICE static void release(auto& ring, auto& at) {
    ring.empty(at).arrive_if(tcgen05::lane_index() == 0);
    ++at;
  }

  TCGEN05_DEVICE static void pack(const Scores& values, Weights& weights) {
#pragma unroll
    for (int i = 0; i < ScoreShare::kValues / 2; ++i)
      weights[i] = layout::pack<Element>(values[2 * i], values[2 * i + 1]);
  }

  [[nodiscard]] TCGEN05_DEVICE Turns<Config> turns() const { return {tile_}; }

  /// P V for a whole block.
  TCGEN05_DEVICE void issue_output(Weights& weights) {
    shared_.rings.v.wait_full(v_at_);
    wgmma::mma(o_, weights, shared_.tiles.v[v_at_.stage()], has_output_);
  }

  TCGEN05_DEVICE void prepare(Scores& scores, const Work& work, const ScoreTile& span) const {
    prepare_scores<ScoreShare>(scores, scoring(), span, ScoreShare::thread_column(),
                               [&](int slot) { return query(work, slot).token; });
  }

  /// Turns a unit's first scores into weights.
  TCGEN05_DEVICE void begin_softmax(Scores& scores, const Work& work) {
    softmax_ = {};
#pragma unroll
    for (int slot = 0; slot < ScoreShare::kRows; ++slot) {
      if (Work::kHasStrayRows && !query(work, slot).exists) softmax_.retire(slot, scoring());
    }
    typename Softmax::Factors unused;
    softmax_.observe(scores, scoring(), unused);
    softmax_.exponentiate(scores, scoring());
  }

  /// The same for later ones, which may make it wait for the output and rescale that.
  TCGEN05_DEVICE void continue_softmax(Scores& scores) {
    typename Softmax::Factors factors;
    if (softmax_.observe(scores, scoring(), factors)) {
      wgmma::wait_group<0>(o_);
#pragma unroll
      for (int i = 0; i < OutputShare::kValues; ++i) o_[i] *= factors[OutputShare::slot(i)];
    }
    softmax_.exponentiate(scores, scoring());
  }

  [[nodiscard]] TCGEN05_DEVICE Results finish_softmax(const Work& work) const {
    const auto finish = [&](int slot) {
      return softmax_.finish(slot, parameters_.problem, query(work, slot).head, work.is_split());
    };
    return {{finish(0), finish(1)}};
  }

  TCGEN05_DEVICE void write_output(const Work& work, const Results& results) const {
#pragma unroll
    for (int slot = 0; slot < OutputShare::kRows; ++slot) {
      if (OutputShare::thread_column() == 0)
        work.store_total(parameters_, query(work, slot), results.rows[slot]);
    }
    if (work.writes_fp32(parameters_)) [[unlikely]] {
      write_rows<float>(work, results);
    } else if (!try_staging(work, results)) {
      write_rows<Element>(work, results);
    }
    // Without this, ptxas takes the main loop for divergent, and gives up its uniform registers.
    __syncwarp();
  }

  TCGEN05_DEVICE void write_last_output(const Work& work, const Results& results) const {
    write_output(work, results);
    if constexpr (Config::kStagedColumns > 0) tcgen05::bulk_wait_group();
  }

  [[nodiscard]] TCGEN05_DEVICE const Scoring& scoring() const {
    return parameters_.problem.scoring;
  }

  const Parameters& parameters_;
  Shared<Config, Form>& shared_;
  int tile_;
  tcgen05::RingCursor<Config::kQStages> q_at_;
  tcgen05::RingCursor<Config::kKvStages> k_at_;
  tcgen05::RingCursor<Config::kKvStages> v_at_;
  bool has_output_ = false;

  Softmax softmax_;
  // An initialiser would become a loop, which forces an array out of registers. MMAs overwrite it.
  float o_[OutputShare::kValues];

 private:
  [[nodiscard]] TCGEN05_DEVICE bool try_staging(const Work& work, const Results& results) const {
    if constexpr (Config::kStagedColumns > 0) {
      if (work.may_stage(parameters_, tile_, warp_row() + wgmma::kWarpRows - 1)) {
        write_staged(o_, results.rows, shared_.stages[consumer_warp()], parameters_.out,
                     work.origin(parameters_, tile_, warp_row()));
        return true;
      }
    }
    return false;
  }

  template <class Written>
  TCGEN05_DEVICE void write_rows(const Work& work, const Results& results) const {
#pragma unroll
    for (int slot = 0; slot < OutputShare::kRows; ++slot)
      write_row<Written>(o_, slot, results.rows[slot].multiplier, parameters_, work,
                         query(work, slot));
  }

  [[nodiscard]] TCGEN05_DEVICE Query query(const Work& work, int slot) const {
    return work.query(parameters_, tile_, ScoreShare::thread_row() + ScoreShare::row(slot));
  }
};

}  // namespace fmha::detail::sm90
