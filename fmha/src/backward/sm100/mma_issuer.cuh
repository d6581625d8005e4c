#pragma once

#include "backward/sm100/config.cuh"

namespace fmha::detail::backward::blackwell {

/// The one thread that drives the tensor core. S and dP have one buffer each, and their MMAs
/// alternate, so that the warps always have one of the two to work on:
///
///     tensor core   S(i+1)  dS(i) first  dP(i+1)  P(i+1) second  S(i+2)  dS(i+1) first
///     warps         .. dS(i) | ..... P(i+1) ..... | ...... dS(i+1) ..... | ..... P(i+2) ..
///
/// MMAs run in order, so one may overwrite what an earlier one reads.
template <class K>
class MmaIssuer {
 public:
  TCGEN05_DEVICE explicit MmaIssuer(Storage<K>& storage) : storage_(storage) {}

  TCGEN05_DEVICE void run() {
    for (;; ++at_.work) {
      storage_.work_ring.wait_full(at_.work);
      const WorkTile& work = storage_.work[at_.work.stage()];
      if (work.rows == 0) return;
      const bool has_steps = work.has_steps;
      storage_.work_ring.empty(at_.work).arrive();
      if (has_steps) run_steps();
    }
  }

 private:
  using Accumulate = layout::Accumulate;
  using FirstCursor = tcgen05::RingCursor<K::kFirstStages>;

  TCGEN05_DEVICE static void wait(const tcgen05::Mbarrier& barrier, std::uint32_t parity) {
    barrier.wait(parity);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void run_steps() {
    storage_.stationary_ring.wait_full(at_.stationary);
    bool is_last = issue_s(at_.first);
    if constexpr (K::kSumsGradients) issue_dp(is_last);
    storage_.sums.wait_empty(sums_at_);
    for (Accumulate accumulate = Accumulate::no;; accumulate = Accumulate::yes) {
      const FirstCursor first = at_.first;
      wait(storage_.s_used, parity_);
      if constexpr (K::kSumsWeights) {
        if constexpr (!K::kSumsGradients) storage_.second_ring.wait_full(at_.second);
        add(Tmem<K>::of_weights(), Tmem<K>::p, storage_.second[at_.second.stage()], accumulate);
        tcgen05::commit(storage_.second_ring.empty(at_.second));
      }
      ++at_.first;
      ++at_.second;
      const bool is_next_last = !is_last && issue_s(at_.first);
      if constexpr (K::kSumsGradients) {
        wait(storage_.ds_ready, parity_);
        add(Tmem<K>::of_gradients(), Tmem<K>::ds, storage_.first[first.stage()], accumulate);
        tcgen05::commit(storage_.first_ring.empty(first));
        if (!is_last) issue_dp(is_next_last);
      }
      parity_ ^= 1;
      if (is_last) break;
      is_last = is_next_last;
    }
    // Commits arrive in order. This one is awaited, so no other can come after the CTA's exit.
    tcgen05::commit(storage_.sums.full(sums_at_));
    ++sums_at_;
    ++at_.stationary;
  }

  // Returns whether this is the work tile's last step.
  TCGEN05_DEVICE bool issue_s(FirstCursor first) {
    wait(storage_.first_ring.full(first), first.phase());
    const bool is_last = storage_.steps[first.stage()].is_last;
    mma(Tmem<K>::s(), stationary(0), storage_.first[first.stage()], Accumulate::no);
    tcgen05::commit(storage_.s_ready);
    if constexpr (!K::kSumsGradients) {
      tcgen05::commit(storage_.first_ring.empty(first));
      if (is_last) tcgen05::commit(storage_.stationary_ring.empty(at_.stationary));
    }
    return is_last;
  }

  TCGEN05_DEVICE void issue_dp(bool is_last) {
    wait(storage_.second_ring.full(at_.second), at_.second.phase());
    mma(Tmem<K>::dp(), stationary(1), storage_.second[stage_of(at_.second)], Accumulate::no);
    tcgen05::commit(storage_.dp_ready);
    if constexpr (!K::kSumsWeights) tcgen05::commit(storage_.second_ring.empty(at_.second));
    if (is_last) tcgen05::commit(storage_.stationary_ring.empty(at_.stationary));
  }

  TCGEN05_DEVICE static void add(typename Tmem<K>::Sum sum, const auto& rounded,
                                 const typename K::Streamed& streamed, Accumulate accumulate) {
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int half = 0; half < kHalves; ++half) {
      mma(sum, rounded(half),
          layout::sub_tile<K::kWidth, K::kHalfRows>(transposed(streamed), 0, half * K::kHalfRows),
          half == 0 ? accumulate : Accumulate::yes);
    }
  }

  // With one stage, nvcc would keep all of a tile's descriptors in registers, and spill them.
  TCGEN05_DEVICE static int stage_of(auto cursor) {
    int stage = cursor.stage();
    tcgen05::detail::pin(stage);
    return stage;
  }

  [[nodiscard]] TCGEN05_DEVICE const auto& stationary(int operand) const {
    return storage_.stationary[stage_of(at_.stationary)][operand][0];
  }

  Storage<K>& storage_;
  Cursors<K> at_;
  tcgen05::RingCursor<1> sums_at_;
  std::uint32_t parity_ = 0;  // Of the step.
};

}  // namespace fmha::detail::backward::blackwell
