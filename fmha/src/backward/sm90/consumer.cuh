#pragma once

#include "backward/sm90/dq_shares.cuh"
#include "backward/sm90/epilogue.cuh"
#include "backward/weights.cuh"
#include "sm90/ping_pong.cuh"

namespace fmha::detail::backward::hopper {

/// A warpgroup's work on its half of one work tile. The exponentials run beside its own dP, and dS
/// beside its own P dO. The other consumer's MMAs fill what gaps are left.
template <class K>
class Consumer {
  using Element = typename K::Element;
  using Scores = Fragment<K::kStepRows>;
  using Sums = Fragment<K::kWidth>;
  using Words = std::uint32_t[Scores::kValues / 2];
  using Accumulator = float[Sums::kValues];
  static constexpr int kRows = Scores::kRows;

 public:
  TCGEN05_DEVICE Consumer(const PassParams& params, Storage<K>& storage, Cursors<K>& at,
                          DqShares<K>& shares, const WorkTile& work, int part)
      : params_(params),
        storage_(storage),
        at_(at),
        shares_(shares),
        work_(work),
        part_(part),
        turns_{part},
        weights_(params.problem, work) {}

  TCGEN05_DEVICE void run() {
#pragma unroll
    for (int i = 0; i < Sums::kValues; ++i) of_gradients_[i] = of_weights_[i] = 0;
#pragma unroll
    for (int i = 0; i < 4; ++i) row_sums_[i] = 0;
    if (__any_sync(~0U, work_.has_steps) != 0) {
      take_stationary();
      run_steps();
      if constexpr (!K::kByKeys) correct();
    }
    const float unit = params_.problem.control->is_faulty ? NAN : 1;
    if constexpr (K::kSumsWeights) write(of_weights_, params_.of_weights, unit);
    if constexpr (K::kSumsGradients)
      write(of_gradients_, params_.of_gradients, unit * params_.problem.scale);
  }

 private:
  // A warp's wait covers only its own part of a wgmma, so each warp releases a stage for itself.
  TCGEN05_DEVICE static void release(auto& ring, auto at, bool condition = true) {
    ring.empty(at).arrive_if(condition && tcgen05::lane_index() == 0);
  }

  TCGEN05_DEVICE auto& stationary(int operand) const {
    return storage_.stationary[at_.stationary.stage()][operand][part_];
  }

  TCGEN05_DEVICE void take_stationary() {
    storage_.stationary_ring.wait_full(at_.stationary);
    if constexpr (K::kStationaryInRegisters) {
#pragma unroll
      for (int operand = 0; operand < K::kStationaryOperands; ++operand) {
#pragma unroll
        for (int k = 0; k < K::kWidth; k += wgmma::kDepth) {
          std::uint32_t words[wgmma::kOperandWords];
          layout::load_fragment(words, stationary(operand), sm90::warp_row(), k);
#pragma unroll
          for (int i = 0; i < wgmma::kOperandWords; ++i) held_[operand][k / 4 + i] = words[i];
        }
      }
      __syncwarp();
      if constexpr (!K::kIsFused) release(storage_.stationary_ring, at_.stationary);
    }
  }

  [[nodiscard]] TCGEN05_DEVICE Step next_step() const {
    storage_.first_ring.wait_full(at_.first);
    return storage_.steps[at_.first.stage()];
  }

  TCGEN05_DEVICE void run_steps() {
    for (bool is_first = true;; is_first = false) {
      const Step step = next_step();
      // The product for dQ is that of the step before.
      const bool has_share = K::kIsFused && !is_first && shares_.is_own();
      if (K::kHidesShares && __any_sync(~0U, has_share) != 0) {
        with_kind<K>(step, [&]<StepKind kKind>() { run_step<kKind, K::kHidesShares>(step); });
      } else {
        with_kind<K>(step, [&]<StepKind kKind>() { run_step<kKind, false>(step); });
      }
      __syncwarp();  // All lanes have read the step and its terms.
      release(storage_.first_ring, at_.first);
      if constexpr (K::kSumsWeights) release(storage_.second_ring, at_.second);
      ++at_.first;
      ++at_.second;
      if (!K::kHidesShares && has_share) multiply_share();
      if (!is_first) shares_.advance();
      if (__any_sync(~0U, step.is_last) != 0) break;
    }
    if constexpr (K::kIsFused) {
      if (shares_.is_own()) multiply_share();
      shares_.advance();
      release(storage_.stationary_ring, at_.stationary);
    }
    ++at_.stationary;
  }

  TCGEN05_DEVICE void multiply_share() {
    if constexpr (K::kIsFused) {
      typename DqShares<K>::Product share;
      shares_.issue(share, at_.stationary.stage());
      shares_.finish(share);
    }
  }

  TCGEN05_DEVICE void multiply(float (&product)[Scores::kValues], int operand,
                               const typename K::Streamed& streamed) {
    if constexpr (K::kStationaryInRegisters) {
      wgmma::mma(product, held_[operand], streamed, false);
    } else {
      wgmma::mma(product, stationary(operand), streamed, false);
    }
  }

  // Comes once S and dP are complete.
  TCGEN05_DEVICE void release_factors(const Step& step) const {
    if constexpr (!K::kSumsWeights) release(storage_.second_ring, at_.second);
    if constexpr (!K::kStationaryInRegisters && !K::kIsFused)
      release(storage_.stationary_ring, at_.stationary, step.is_last);
  }

  TCGEN05_DEVICE static void pack(const float (&values)[Scores::kValues], Words& words) {
#pragma unroll
    for (int i = 0; i < Scores::kValues / 2; ++i)
      words[i] = layout::pack<Element>(values[2 * i], values[2 * i + 1]);
  }

  template <StepKind kKind, bool kHasShare>
  TCGEN05_DEVICE void run_step(const Step& step) {
    constexpr bool kIsFeatured = kKind == StepKind::featured;
    const auto& first = storage_.first[at_.first.stage()];
    const auto& second = storage_.second[at_.second.stage()];
    const RowTerms* terms = storage_.terms[K::kByKeys ? at_.first.stage() : 0];
    float s[Scores::kValues];
    float dp[Scores::kValues];
    Words p;
    Words ds;
    [[maybe_unused]] typename DqShares<K>::Product share;

    turns_.wait();
    multiply(s, 0, first);
    storage_.second_ring.wait_full(at_.second);
    if constexpr (K::kSumsGradients) {
      multiply(dp, 1, second);
    } else {
#pragma unroll
      for (int i = 0; i < Scores::kValues; ++i) dp[i] = 0;
    }
    turns_.pass();
    if constexpr (kIsFeatured || !K::kSumsGradients) {
      wgmma::wait_group<0>(s);
      if constexpr (K::kSumsGradients) wgmma::pin(dp);
      release_factors(step);
    } else {
      wgmma::wait_group<1>(s);
    }

    if constexpr (kIsFeatured) {
      weights_.apply_features(s, dp, step, terms);
    } else {
      weights_.template exponentiate<kKind>(s, step, terms);
    }
    if constexpr (K::kSumsWeights) {
      pack(s, p);
      wgmma::mma(of_weights_, p, transposed(second), true);
    }
    if constexpr (K::kSumsGradients) {
      if constexpr (!kIsFeatured) {
        if constexpr (!K::kSumsWeights) wgmma::pin(s);  // Or the exponentials sink past the wait.
        if constexpr (kHasShare) shares_.issue(share, at_.stationary.stage());
        wgmma::wait_group<int{K::kSumsWeights} + int{kHasShare}>(dp);
        release_factors(step);
        weights_.template differentiate<kKind>(s, dp, terms);
      }
      if constexpr (K::kPass == Pass::dq) weights_.add_unrounded(dp);
      pack(dp, ds);
      wgmma::mma(of_gradients_, ds, transposed(first), true);
      if constexpr (K::kPass == Pass::dq) add_up(ds, magnitudes_of(dp));
      if constexpr (K::kIsFused) shares_.store(ds, magnitudes_of(dp));
      if constexpr (kHasShare) shares_.finish(share);
      wgmma::wait_group<0>(of_gradients_, ds);
      if constexpr (K::kPass == Pass::dq) wgmma::pin(row_sums_);
    }
    if constexpr (K::kSumsWeights) wgmma::wait_group<0>(of_weights_, p);
  }

  TCGEN05_DEVICE void add_up(const Words& ds, float2 magnitudes) {
#pragma unroll
    for (int i = 0; i < Scores::kValues / 2; i += wgmma::kOperandWords)
      wgmma::step(row_sums_, &ds[i], storage_.ones, 0, 0, true);
    wgmma::commit_group();
    weights_.sums[0].magnitude += magnitudes.x;
    weights_.sums[1].magnitude += magnitudes.y;
  }

  TCGEN05_DEVICE void correct() {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      RowSums& sums = weights_.sums[slot];
      sums.each_with(sums, [](float& own, float /*same*/) {
        own = sum_of_lanes<Scores::kThreadsPerRow>(own);
      });
      sums.gradient = row_sums_[2 * slot];
    }
    const RowCorrection rows[] = {weights_.correction(0), weights_.correction(1)};
    if constexpr (K::kPass == Pass::dq) {
      __syncwarp();
      take_out_excess<Element, Sums>(of_gradients_, rows, params_.problem, work_);
      RowCorrection::ask_for_repeat<Element>(params_, work_, rows);
    } else {
      const float factors[] = {1 / rows[0].total(), 1 / rows[1].total()};
#pragma unroll
      for (int i = 0; i < Sums::kValues; ++i) of_weights_[i] *= factors[Sums::slot(i)];
    }
  }

  TCGEN05_DEVICE void write(const Accumulator& sums, const Target& target, float factor) const {
    write_rows<Element, K::kByKeys>(sums, target, work_, part_ * wgmma::kRows, factor);
  }

  const PassParams& params_;
  Storage<K>& storage_;
  Cursors<K>& at_;
  DqShares<K>& shares_;
  const WorkTile& work_;
  int part_;
  sm90::PingPong<K> turns_;
  Weights<K, Scores> weights_;
  std::uint32_t held_[K::kStationaryOperands][K::kWidth / 4];
  Accumulator of_gradients_;
  Accumulator of_weights_;
  float row_sums_[4];
};

}  // namespace fmha::detail::backward::hopper
