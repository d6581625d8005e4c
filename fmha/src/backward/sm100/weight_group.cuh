#pragma once

#include "backward/sm100/config.cuh"
#include "backward/target.cuh"
#include "backward/weights.cuh"

namespace fmha::detail::backward::blackwell {

/// The two warpgroups that turn S into P and dP into dS, and write each work tile's sums.
template <class K>
class WeightGroup {
  using Element = typename K::Element;
  using Scores = Fragment<K::kHalfRows>;
  using Half = layout::Row<K::kHalfRows>;
  using TileWeights = Weights<K, Scores>;

 public:
  TCGEN05_DEVICE WeightGroup(const PassParams& params, Storage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    for (;; ++at_.work) {
      storage_.work_ring.wait_full(at_.work);
      const WorkTile& work = storage_.work[at_.work.stage()];
      if (__any_sync(~0U, work.rows == 0) != 0) return;
      run_tile(work);
      release(storage_.work_ring.empty(at_.work));
    }
  }

 private:
  static constexpr int kChunk = 32;  // The columns of a sum that are written at a time.

  TCGEN05_DEVICE static void release(tcgen05::Mbarrier& empty) {
    __syncwarp();
    empty.arrive_if(tcgen05::lane_index() == 0);
  }

  TCGEN05_DEVICE static void signal_issuer(tcgen05::Mbarrier& barrier) {
    tcgen05::fence_before_thread_sync();
    barrier.arrive();
  }

  TCGEN05_DEVICE void run_tile(const WorkTile& work) {
    const Problem& problem = params_.problem;
    const bool has_steps = __any_sync(~0U, work.has_steps) != 0;
    MeanKey<Element> excess{};
    if (has_steps) {
      TileWeights weights(problem, work);
      run_steps(weights);
      storage_.sums.wait_full(sums_at_);
      tcgen05::fence_after_thread_sync();
      if constexpr (K::kPass == Pass::dq) excess = correct(weights, work);
    }
    const float unit = problem.control->is_faulty ? NAN : 1;
    if constexpr (K::kSumsWeights)
      write(Tmem<K>::of_weights(), params_.of_weights, work, has_steps, unit, excess);
    if constexpr (K::kSumsGradients) {
      write(Tmem<K>::of_gradients(), params_.of_gradients, work, has_steps, unit * problem.scale,
            excess);
    }
    if (has_steps) {
      signal_issuer(storage_.sums.empty(sums_at_));
      ++sums_at_;
    }
  }

  TCGEN05_DEVICE void run_steps(TileWeights& weights) {
    Step step;
    do {
      storage_.first_ring.wait_full(at_.first);
      step = storage_.steps[at_.first.stage()];
      with_kind<K>(step, [&]<StepKind kKind>() { run_step<kKind>(weights, step); });
      ++at_.first;
      parity_ ^= 1;
    } while (__any_sync(~0U, step.is_last) == 0);
  }

  [[nodiscard]] TCGEN05_DEVICE Half load(const tcgen05::Mbarrier& ready,
                                         typename Tmem<K>::Product product) const {
    ready.wait(parity_);
    tcgen05::fence_after_thread_sync();
    return layout::load_row<K::kHalfRows>(product, Scores::first_column());
  }

  template <StepKind kKind>
  TCGEN05_DEVICE void run_step(TileWeights& weights, const Step& step) {
    constexpr bool kIsFeatured = kKind == StepKind::featured;
    const RowTerms* terms = storage_.terms[K::kByKeys ? at_.first.stage() : 0];
    Half s = load(storage_.s_ready, Tmem<K>::s());
    Half dp{};
    if constexpr (!K::kSumsWeights) signal_issuer(storage_.s_used);
    if constexpr (kIsFeatured) {
      if constexpr (K::kSumsGradients) dp = load(storage_.dp_ready, Tmem<K>::dp());
      weights.apply_features(s.values, dp.values, step);
    } else {
      weights.template exponentiate<kKind>(s.values, step, terms);
    }
    if constexpr (K::kSumsWeights) {
      store_row(Tmem<K>::p(Scores::half()), s);
      signal_issuer(storage_.s_used);
    }
    if constexpr (K::kSumsGradients) {
      if constexpr (!kIsFeatured) {
        if constexpr (!K::kSumsWeights) tcgen05::detail::pin(s.values);  // Before the wait.
        dp = load(storage_.dp_ready, Tmem<K>::dp());
        weights.template differentiate<kKind>(s.values, dp.values, terms);
      }
      store_row(Tmem<K>::ds(Scores::half()), dp);
      signal_issuer(storage_.ds_ready);
      if constexpr (K::kPass == Pass::dq) add_up(dp, weights.sums[0]);
    }
    release(storage_.first_ring.empty(at_.first));
  }

  TCGEN05_DEVICE static void add_up(const Half& ds, RowSums& sums) {
    float2 chains[2] = {};
#pragma unroll
    for (int i = 0; i < K::kHalfRows / 2; ++i) {
      const std::uint32_t rounded = layout::pack<Element>(ds[2 * i], ds[2 * i + 1]);
      chains[i % 2] = tcgen05::add_f32x2(chains[i % 2], unpack<Element>(rounded));
    }
    sums.gradient += chains[0].x + chains[0].y + (chains[1].x + chains[1].y);
    const float2 magnitudes = magnitudes_of(ds.values);
    sums.magnitude += magnitudes.x + magnitudes.y;
  }

  // A row's two threads share a lane of TMEM, and swap their sums through columns that it has spare.
  TCGEN05_DEVICE MeanKey<Element> correct(TileWeights& weights, const WorkTile& work) const {
    constexpr int kBarrier = 1;
    RowSums& own = weights.sums[0];
    store_row(Tmem<K>::row_sums(),
              layout::Row<8>{own.gradient, own.magnitude, own.weight, own.capped_weight,
                             own.capped_gradient},
              8 * Scores::half());
    tcgen05::fence_before_thread_sync();
    tcgen05::bar_sync(kBarrier, K::kWeightThreads);
    tcgen05::fence_after_thread_sync();
    const auto other = layout::load_row<8>(Tmem<K>::row_sums(), 8 * (1 - Scores::half()));
    own.each_with({other[0], other[1], other[2], other[3], other[4]},
                  [](float& sum, float more) { sum += more; });
    const RowCorrection rows[] = {weights.correction(0)};
    tcgen05::fence_before_thread_sync();
    tcgen05::bar_sync(kBarrier, K::kWeightThreads);
    if (Scores::half() == 0) {
      rows[0].update_terms(params_.problem);
      RowCorrection::ask_for_repeat<Element>(params_, work, rows);
    }
    __syncwarp();
    return rows[0].excess<Element>(params_.problem, work);
  }

  // Each of a row's threads writes half of its columns.
  TCGEN05_DEVICE static void write(typename Tmem<K>::Sum sum, const Target& target,
                                   const WorkTile& work, bool has_steps, float factor,
                                   const MeanKey<Element>& excess) {
    constexpr int kColumns = K::kWidth / kHalves;
#pragma unroll 1
    for (int done = 0; done < kColumns; done += kChunk) {
      const int column = Scores::half() * kColumns + done;
      layout::Row<kChunk> values{};
      if (has_steps) {
        values = layout::load_row<kChunk>(sum, column);
        if constexpr (K::kPass == Pass::dq) {
          excess.template subtract_from<4>([&](const auto& subtract) {
#pragma unroll
            for (int i = 0; i < kChunk; i += 4) subtract(values.values + i, column + i);
          });
        }
      }
#pragma unroll
      for (int i = 0; i < kChunk; ++i) values[i] *= factor;
      if (target.tensor.type == Type::fp32) {
        const auto out = target_row<float, K::kByKeys>(target, work, Scores::row(0), column);
#pragma unroll
        for (int i = 0; i < kChunk; i += 4)
          out.store(i, float4{values[i], values[i + 1], values[i + 2], values[i + 3]});
      } else {
        const auto out = target_row<Element, K::kByKeys>(target, work, Scores::row(0), column);
#pragma unroll
        for (int i = 0; i < kChunk; i += 8) out.store(i, layout::pack8<Element>(values, i));
      }
      __syncwarp();
    }
  }

  const PassParams& params_;
  Storage<K>& storage_;
  Cursors<K> at_;
  tcgen05::RingCursor<1> sums_at_;
  std::uint32_t parity_ = 0;  // Of the step.
};

}  // namespace fmha::detail::backward::blackwell
