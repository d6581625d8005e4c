#pragma once

#include "backward/correction.cuh"
#include "backward/features.cuh"
#include "backward/storage.cuh"

namespace fmha::detail::backward {

/// Calls `run<kind>()`. The fused pass has no featured steps, and what it makes of huge rows is
/// computed again. Called by a whole warp, whose votes show ptxas that it all goes the same way.
template <class K>
TCGEN05_DEVICE void with_kind(const Step& step, const auto& run) {
  constexpr auto kRarest = K::kIsFused ? StepKind::masked : StepKind::featured;
  if constexpr (K::kPass != Pass::out) {
    if (__all_sync(~0U, step.kind == StepKind::plain) != 0) [[likely]]
      return run.template operator()<StepKind::plain>();
    if (!K::kIsFused && __all_sync(~0U, step.kind == StepKind::masked) != 0)
      return run.template operator()<StepKind::masked>();
  }
  run.template operator()<kRarest>();
}

/// Turns a thread's part of S into P, and its part of dP into dS, in place. softmax/mask.cuh
/// describes a `Fragment`, whose `key` is here a streamed row. It also has `row(slot)` in the
/// stationary tile, and `first_column()`.
template <class K, class Fragment>
class Weights {
  using Element = typename K::Element;
  static constexpr int kValues = Fragment::kValues;
  static constexpr int kRows = Fragment::kRows;

 public:
  using Values = float[kValues];

  TCGEN05_DEVICE Weights(const Problem& problem, const WorkTile& work)
      : problem_(problem), work_(work) {
    if constexpr (!K::kByKeys) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        const int query = stationary_row(slot);
        const RowTerms& terms = problem.terms[of(work.head).block(query)];
        const unsigned row = static_cast<unsigned>(query) % kBlockRows;
        log2_sums_[slot] = terms.log2_sum[row];
        deltas_[slot] = terms.delta[row];
        ranges_[slot] = {terms.begin[row], terms.end[row]};
      }
    }
  }

  /// For a plain or a masked step. `streamed` are its terms, if the queries are streamed.
  template <StepKind kKind, int kBegin = 0, int kEnd = kValues>
  TCGEN05_DEVICE void exponentiate(Values& scores, const Step& step,
                                   const RowTerms* streamed) const {
#pragma unroll
    for (int i = kBegin; i < kEnd; i += 2) {
      const int slot = Fragment::slot(i);
      const float2 log2_sum =
          K::kByKeys ? pair<float2>(streamed, &RowTerms::log2_sum, i) : both(log2_sums_[slot]);
      const float2 x = tcgen05::fma_f32x2({scores[i], scores[i + 1]}, both(problem_.log2_scale),
                                          {-log2_sum.x, -log2_sum.y});
      // The polynomial turns a NaN into 0, but the row's delta is then NaN too.
      const float2 weights = i / 2 * K::kPolynomialPairs % 8 < K::kPolynomialPairs
                                 ? polynomial_exp2(x)
                                 : float2{tcgen05::ex2_approx(x.x), tcgen05::ex2_approx(x.y)};
      scores[i] = weights.x;
      scores[i + 1] = weights.y;
      if constexpr (kKind == StepKind::masked) {
        const auto hide = [](float& weight, int key, int begin, int end) {
          if (key < begin || key >= end) weight = 0;
        };
        if constexpr (K::kByKeys) {
          const int2 begin = pair<int2>(streamed, &RowTerms::begin, i);
          const int2 end = pair<int2>(streamed, &RowTerms::end, i);
          hide(scores[i], stationary_row(slot), begin.x, end.x);
          hide(scores[i + 1], stationary_row(slot), begin.y, end.y);
        } else {
          const int first = step.first + Fragment::first_column();
          const KeyRange range{ranges_[slot].begin - first, ranges_[slot].end - first};
          hide(scores[i], Fragment::key(i), range.begin, range.end);
          hide(scores[i + 1], Fragment::key(i + 1), range.begin, range.end);
        }
      }
    }
  }

  /// Follows exponentiate().
  template <StepKind kKind>
  TCGEN05_DEVICE void differentiate(const Values& weights, Values& dp,
                                    const RowTerms* streamed) const {
#pragma unroll
    for (int i = 0; i < kValues; i += 2) {
      const float2 delta = K::kByKeys ? pair<float2>(streamed, &RowTerms::delta, i)
                                      : both(deltas_[Fragment::slot(i)]);
      const float2 gradient =
          tcgen05::mul_f32x2({weights[i], weights[i + 1]},
                             tcgen05::add_f32x2({dp[i], dp[i + 1]}, {-delta.x, -delta.y}));
      // A hidden key's dP may be NaN.
      dp[i] = kKind == StepKind::masked && weights[i] == 0 ? 0 : gradient.x;
      dp[i + 1] = kKind == StepKind::masked && weights[i + 1] == 0 ? 0 : gradient.y;
    }
  }

  /// Does the work of both for a featured step. Unrolled whole, it would be most of a kernel's
  /// code. Registers cannot be indexed, so each lap takes the first few values, and rotates the
  /// rest.
  TCGEN05_DEVICE void apply_features(Values& scores, Values& dp, const Step& step,
                                     const RowTerms* streamed) {
    constexpr int kCount = K::kLapValues;
    constexpr int kLapColumns = Fragment::key(kCount);
    const HeadOfSequence head = of(step.head);
#pragma unroll 1
    for (int lap = 0; lap < kValues / kCount; ++lap) {
      const int column = Fragment::first_column() + lap * kLapColumns;
      const int own = stationary_row(0);
      const int other = step.first + column;
      FeaturedScores<Element, Fragment, kCount, K::kByKeys> lap_scores(
          head, K::kByKeys ? Place{other, own} : Place{own, other});
      lap_scores.weigh(scores, dp, step.has_huge_rows, [&](int i) {
        if constexpr (K::kByKeys) {
          return QueryTerms::of(streamed[static_cast<unsigned>(column) / kBlockRows],
                                lap_scores.row(i));
        } else {
          const int slot = Fragment::slot(i);
          return QueryTerms{log2_sums_[slot], deltas_[slot], ranges_[slot]};
        }
      });
      finish(lap_scores);
#pragma unroll
      for (int i = 0; i < kValues; ++i) {
        const bool is_new = i >= kValues - kCount;
        scores[i] = is_new ? lap_scores.weights[i % kCount] : scores[(i + kCount) % kValues];
        dp[i] = is_new ? lap_scores.gradients[i % kCount] : dp[(i + kCount) % kValues];
      }
    }
  }

  /// For stationary queries. Called by a whole warp.
  TCGEN05_DEVICE void add_unrounded(const Values& ds) {
    if (__all_sync(~0U, !problem_.needs_exact_delta) != 0) [[likely]]
      return;
#pragma unroll
    for (int i = 0; i < kValues; ++i) sums[Fragment::slot(i)].unrounded += ds[i];
  }

  /// For stationary queries, once `sums` are those of the whole row.
  [[nodiscard]] TCGEN05_DEVICE RowCorrection correction(int slot) const {
    return {problem_, work_, Fragment::row(slot), sums[slot], deltas_[slot], ranges_[slot]};
  }

  /// Of stationary queries. The caller adds `gradient` and `magnitude`, since it rounds dS.
  RowSums sums[kRows];

 private:
  // Adds to the rows' sums, and turns the logits' gradients into the scores', and P into what
  // dropout keeps.
  TCGEN05_DEVICE void finish(auto& lap) {
    if constexpr (!K::kByKeys)
      lap.each([&](int i) { sums[Fragment::slot(i)].weight += lap.weights[i]; });
    if (lap.is_capped()) {
      lap.each([&](int i) {
        const float lost = lap.gradients[i] * lap.squares[i];
        lap.gradients[i] -= lost;
        if constexpr (!K::kByKeys) {
          sums[Fragment::slot(i)].capped_weight += lap.weights[i] * lap.squares[i];
          sums[Fragment::slot(i)].capped_gradient += lost;
        }
      });
    }
    if (K::kSumsWeights && lap.has_dropout())
      lap.each([&](int i) { lap.weights[i] *= lap.keeps[i]; });
  }

  [[nodiscard]] TCGEN05_DEVICE HeadOfSequence of(int head) const { return {problem_, work_, head}; }
  [[nodiscard]] TCGEN05_DEVICE int stationary_row(int slot) const {
    return work_.first_row() + Fragment::row(slot);
  }

  // A term of the streamed queries of values i and i + 1. Those of one thread either begin with a
  // block, or lie in the same place in each.
  template <class Pair, class Term>
  TCGEN05_DEVICE static Pair pair(const RowTerms* streamed, Term RowTerms::* term, int i) {
    const auto first = static_cast<unsigned>(Fragment::first_column());
    const RowTerms& terms = streamed[first / kBlockRows + Fragment::key(i) / kBlockRows];
    return reinterpret_cast<const Pair&>(
        (terms.*term)[first % kBlockRows + Fragment::key(i) % kBlockRows]);
  }

  const Problem& problem_;
  const WorkTile& work_;
  // The terms of stationary queries.
  float log2_sums_[kRows];
  float deltas_[kRows];
  KeyRange ranges_[kRows];
};

}  // namespace fmha::detail::backward
