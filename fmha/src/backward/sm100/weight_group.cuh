#pragma once

#include "backward/sm100/config.cuh"
#include "backward/target.cuh"
#include "backward/weights.cuh"

namespace fmha::detail::backward::blackwell {

/// The warpgroups that turn S into P and dP into dS, and write each work tile's sums.
template <class K>
class WeightGroup {
  using Element = typename K::Element;
  using Scores = Fragment<K::kSliceRows>;
  using Slice = layout::Row<K::kSliceRows>;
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
  static constexpr int kChunk =
      std::min(32, K::kWidth / K::kSlices);  // The columns of a sum that are written at a time.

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
    float unit = problem.control->is_faulty ? NAN : 1;
    if (has_steps) {
      TileWeights weights(problem, work);
      run_steps(weights);
      storage_.sums.wait_full(sums_at_);
      tcgen05::fence_after_thread_sync();
      if constexpr (K::kPass == Pass::dq) excess = correct(join_slices(weights), work);
      if constexpr (K::kPass == Pass::out) unit /= join_slices(weights).total();
    }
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
      step = storage_.step(at_.first);
      with_kind<K>(step, [&]<StepKind kKind>() {
        if constexpr (K::kRoundsInPlace) {
          step_in_place<kKind>(weights, step);
        } else {
          step_at_once<kKind>(weights, step);
        }
      });
      release(storage_.first_ring.empty(at_.first));
      ++at_.first;
      parity_ ^= 1;
    } while (__any_sync(~0U, step.is_last) == 0);
  }

  [[nodiscard]] TCGEN05_DEVICE Slice load(const tcgen05::Mbarrier& ready,
                                          typename Tmem<K>::Product product) const {
    ready.wait(parity_);
    tcgen05::fence_after_thread_sync();
    return layout::load_row<K::kSliceRows>(product, Scores::first_column());
  }

  [[nodiscard]] TCGEN05_DEVICE const RowTerms* terms() const { return storage_.terms(at_.first); }

  // All of a step's arithmetic then hides among its exponentials.
  template <StepKind kKind>
  TCGEN05_DEVICE void step_at_once(TileWeights& weights, const Step& step) {
    Slice s = load(storage_.s_ready, Tmem<K>::s());
    Slice dp{};
    signal_issuer(storage_.s_used);
    if constexpr (K::kSumsGradients) {
      dp = load(storage_.dp_ready, Tmem<K>::dp());
      signal_issuer(storage_.dp_used);
    }
    if constexpr (kKind == StepKind::featured) {
      weights.apply_features(s.values, dp.values, step, terms());
    } else {
      weights.template exponentiate<kKind>(s.values, step, terms());
      if constexpr (K::kSumsGradients)
        weights.template differentiate<kKind>(s.values, dp.values, terms());
    }
    storage_.ds_used.wait(parity_ ^ 1);
    tcgen05::fence_after_thread_sync();
    if constexpr (K::kSumsWeights) store_row(Tmem<K>::p(Scores::slice()), s);
    if constexpr (K::kSumsGradients) store_row(Tmem<K>::ds(Scores::slice()), dp);
    signal_issuer(storage_.ds_ready);
    if constexpr (K::kPass == Pass::dq) add_up(dp, weights);
  }

  template <StepKind kKind>
  TCGEN05_DEVICE void step_in_place(TileWeights& weights, const Step& step) {
    constexpr bool kIsFeatured = kKind == StepKind::featured;
    Slice s = load(storage_.s_ready, Tmem<K>::s());
    Slice dp{};
    if constexpr (!K::kSumsWeights) signal_issuer(storage_.s_used);
    if constexpr (kIsFeatured) {
      dp = load(storage_.dp_ready, Tmem<K>::dp());
      weights.apply_features(s.values, dp.values, step, terms());
    }
    constexpr int kHalf = K::kSliceRows / 2;
    // The next S waits for P's MMA, which therefore starts on the first half.
    const auto weigh_half = [&]<int kFirst>([[maybe_unused]] tcgen05::Mbarrier& ready) {
      if constexpr (!kIsFeatured)
        weights.template exponentiate<kKind, kFirst, kFirst + kHalf>(s.values, step, terms());
      if constexpr (K::kSumsWeights) {
        store_row(Tmem<K>::p(Scores::slice()), s.template part<kHalf>(kFirst), kFirst);
        signal_issuer(ready);
      }
    };
    weigh_half.template operator()<0>(storage_.p_half_ready);
    weigh_half.template operator()<kHalf>(storage_.s_used);
    if constexpr (!kIsFeatured) {
      if constexpr (!K::kSumsWeights) tcgen05::detail::pin(s.values);  // Before the wait.
      dp = load(storage_.dp_ready, Tmem<K>::dp());
      weights.template differentiate<kKind>(s.values, dp.values, terms());
    }
    store_row(Tmem<K>::ds(Scores::slice()), dp);
    signal_issuer(storage_.ds_ready);
    if constexpr (K::kPass == Pass::dq) add_up(dp, weights);
  }

  TCGEN05_DEVICE static void add_up(const Slice& ds, TileWeights& weights) {
    const float2 magnitudes = magnitudes_of(ds.values);
    weights.sums[0].magnitude += magnitudes.x + magnitudes.y;
    weights.add_unrounded(ds.values);
  }

  // A row's threads share a lane of TMEM, and swap their sums through columns that it has spare.
  TCGEN05_DEVICE static RowCorrection join_slices(TileWeights& weights) {
    constexpr int kBarrier = 1;
    RowSums& own = weights.sums[0];
    store_row(Tmem<K>::other_sums(),
              layout::Row<8>{0, own.magnitude, own.weight, own.capped_weight, own.capped_gradient,
                             own.unrounded},
              8 * Scores::slice());
    tcgen05::fence_before_thread_sync();
    tcgen05::bar_sync(kBarrier, K::kWeightThreads);
    tcgen05::fence_after_thread_sync();
    const auto all = layout::load_row<8 * K::kSlices>(Tmem<K>::other_sums());
    own = {};
    if constexpr (K::kPass == Pass::dq) own.gradient = layout::load_row<1>(Tmem<K>::row_sums())[0];
#pragma unroll
    for (int i = 0; i < 8 * K::kSlices; i += 8) {
      own.each_with({all[i], all[i + 1], all[i + 2], all[i + 3], all[i + 4], all[i + 5]},
                    [](float& sum, float more) { sum += more; });
    }
    const RowCorrection row = weights.correction(0);
    tcgen05::fence_before_thread_sync();
    tcgen05::bar_sync(kBarrier, K::kWeightThreads);
    tcgen05::fence_after_thread_sync();
    return row;
  }

  [[nodiscard]] TCGEN05_DEVICE MeanKey<Element> correct(const RowCorrection& row,
                                                        const WorkTile& work) const {
    if (Scores::slice() == 0) {
      row.update_terms(params_.problem);
      RowCorrection::ask_for_repeat<Element>(params_, work, {row});
    }
    __syncwarp();
    return row.excess<Element>(params_.problem, work);
  }

  // Each of a row's threads writes a slice of its columns.
  TCGEN05_DEVICE static void write(typename Tmem<K>::Sum sum, const Target& target,
                                   const WorkTile& work, bool has_steps, float factor,
                                   const MeanKey<Element>& excess) {
    constexpr int kColumns = K::kWidth / K::kSlices;
#pragma unroll 1
    for (int done = 0; done < kColumns; done += kChunk) {
      const int column = Scores::slice() * kColumns + done;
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
        write_rounded(values, target, work, column);
      }
      __syncwarp();
    }
  }

  // Half a sector costs as much to store as a whole one, so two lanes write each row together.
  TCGEN05_DEVICE static void write_rounded(const layout::Row<kChunk>& values, const Target& target,
                                           const WorkTile& work, int column) {
    const int row = Scores::row(0);
    const bool is_odd = row % 2 != 0;
    const auto of_row = [&](int index) {
      return target_row<Element, K::kByKeys>(target, work, index, column + (is_odd ? 8 : 0));
    };
    const OutputRow<Element> even_row = of_row(row & ~1);
    const OutputRow<Element> odd_row = of_row(row | 1);
    const auto swap = [](unsigned word) { return __shfl_xor_sync(~0U, word, 1); };
#pragma unroll
    for (int i = 0; i < kChunk; i += 16) {
      const uint4 low = layout::pack8<Element>(values, i);
      const uint4 high = layout::pack8<Element>(values, i + 8);
      const uint4 sent = is_odd ? low : high;
      const uint4 taken{swap(sent.x), swap(sent.y), swap(sent.z), swap(sent.w)};
      even_row.store(i, is_odd ? taken : low);
      odd_row.store(i, is_odd ? high : taken);
    }
  }

  const PassParams& params_;
  Storage<K>& storage_;
  Cursors<K> at_;
  tcgen05::RingCursor<1> sums_at_;
  std::uint32_t parity_ = 0;  // Of the step.
};

}  // namespace fmha::detail::backward::blackwell
