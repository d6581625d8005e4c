#pragma once

#include "backward/sm100/config.cuh"

namespace fmha::detail::backward::blackwell {

/// The warp that drives the tensor core. All of it follows the steps, which lets ptxas keep the
/// descriptors in uniform registers. MMAs run in order, so one may overwrite what an earlier one
/// reads.
///
/// Where P and dS are rounded in place, their MMAs alternate, so that the warps always have one of
/// the two to work on:
///
///     tensor core   S(i+1)  dS(i) first  dP(i+1)  P(i+1) second  S(i+2)  dS(i+1) first
///     warps         .. dS(i) | ..... P(i+1) ..... | ...... dS(i+1) ..... | ..... P(i+2) ..
///
/// Otherwise the next step's S and dP start as soon as the warps have loaded this step's.
template <class K>
class MmaIssuer {
 public:
  TCGEN05_DEVICE explicit MmaIssuer(Storage<K>& storage) : storage_(storage) {}

  TCGEN05_DEVICE void run() {
    for (;; ++at_.work) {
      storage_.work_ring.wait_full(at_.work);
      const WorkTile& work = storage_.work[at_.work.stage()];
      if (__any_sync(~0U, work.rows == 0) != 0) return;
      const bool has_steps = __any_sync(~0U, work.has_steps) != 0;
      issue([&] { storage_.work_ring.empty(at_.work).arrive(); });
      if (has_steps) run_steps();
    }
  }

 private:
  using Accumulate = layout::Accumulate;

  TCGEN05_DEVICE static void issue(const auto& instructions) {
    __syncwarp();
    if (tcgen05::elect_one()) instructions();
    __syncwarp();
  }

  TCGEN05_DEVICE static void wait(const tcgen05::Mbarrier& barrier, std::uint32_t parity) {
    barrier.wait(parity);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void run_steps() {
    storage_.stationary_ring.wait_full(at_.stationary);
    if constexpr (K::kHeldColumns > 0) {
      issue([&] {
        copy(Tmem<K>::held(), layout::sub_tile<kTileRows, K::kHeldColumns>(stationary(0), 0, 0));
        if constexpr (K::kBorrowsRoom) tcgen05::commit(storage_.room_lent);
      });
    }
    bool is_last = issue_s();
    if constexpr (K::kSumsGradients) issue_dp(is_last);
    storage_.sums.wait_empty(sums_at_);
    for (Accumulate accumulate = Accumulate::no;; accumulate = Accumulate::yes) {
      const bool is_next_last =
          K::kRoundsInPlace ? step_in_place(is_last, accumulate) : step_ahead(is_last, accumulate);
      parity_ ^= 1;
      if (is_last) break;
      is_last = is_next_last;
    }
    // Commits arrive in order. This one is awaited, so no other can come after the CTA's exit.
    issue([&] {
      if constexpr (K::kBorrowsRoom)
        tcgen05::commit(storage_.stationary_ring.empty(at_.stationary));
      tcgen05::commit(storage_.sums.full(sums_at_));
    });
    ++sums_at_;
    ++at_.stationary;
  }

  // These two add up a step, and issue the next one's products. They return whether that is the
  // last.
  TCGEN05_DEVICE bool step_in_place(bool is_last, Accumulate accumulate) {
    const Cursors<K> own = at_;
    ++at_.first;
    ++at_.second;
    if constexpr (K::kSumsWeights) {
      wait(storage_.p_half_ready, parity_);
      issue([&] { add_weights(own, 0, accumulate); });
    }
    wait(storage_.s_used, parity_);
    if constexpr (K::kSumsWeights) {
      issue([&] { add_weights(own, 1, Accumulate::yes); });
    } else if constexpr (K::kSwapsBuffers) {
      // The loader then goes on to this stage's next step, so the warps must have seen this one.
      issue([&] { tcgen05::commit(storage_.second_ring.empty(own.second)); });
    }
    const bool is_next_last = !is_last && issue_s();
    wait(storage_.ds_ready, parity_);
    issue([&] { add_gradients(own, accumulate); });
    if (!is_last) issue_dp(is_next_last);
    return is_next_last;
  }

  TCGEN05_DEVICE bool step_ahead(bool is_last, Accumulate accumulate) {
    const Cursors<K> own = at_;
    ++at_.first;
    ++at_.second;
    wait(storage_.s_used, parity_);
    const bool is_next_last = !is_last && issue_s();
    if constexpr (K::kSumsGradients) {
      wait(storage_.dp_used, parity_);
      if (!is_last) issue_dp(is_next_last);
    } else {
      storage_.second_ring.wait_full(own.second);
    }
    wait(storage_.ds_ready, parity_);
    issue([&] {
      if constexpr (K::kSumsWeights) {
        add_weights(own, 0, accumulate);
        add_weights(own, 1, Accumulate::yes);
      }
      if constexpr (K::kSumsGradients) add_gradients(own, accumulate);
      tcgen05::commit(storage_.ds_used);
    });
    return is_next_last;
  }

  // Takes one half of each slice.
  TCGEN05_DEVICE void add_weights(const Cursors<K>& at, int half, Accumulate accumulate) {
    constexpr int kHalf = K::kSliceRows / 2;
    add<kHalf>(Tmem<K>::of_weights(), Tmem<K>::p, storage_.second(at.second), half * kHalf,
               accumulate);
    if (half == 1) tcgen05::commit(storage_.second_ring.empty(at.second));
  }

  TCGEN05_DEVICE void add_gradients(const Cursors<K>& at, Accumulate accumulate) {
    // The short MMAs come first, so that the queue is left with work for as long as can be.
    if constexpr (K::kPass == Pass::dq) {
      constexpr int kDepth = 16;
#pragma unroll
      for (int key = 0; key < K::kStepRows; key += kDepth) {
        mma(Tmem<K>::row_sums(),
            layout::sub_tile<kDepth>(Tmem<K>::ds(key / K::kSliceRows), key % K::kSliceRows),
            storage_.ones, key == 0 ? accumulate : Accumulate::yes);
      }
    }
    add<K::kSliceRows>(Tmem<K>::of_gradients(), Tmem<K>::ds, storage_.first(at.first), 0,
                       accumulate);
    tcgen05::commit(storage_.first_ring.empty(at.first));
  }

  // Returns whether this is the work tile's last step.
  TCGEN05_DEVICE bool issue_s() {
    const auto first = at_.first;
    wait(storage_.first_ring.full(first), first.phase());
    issue([&] {
      const auto& streamed = storage_.first(first);
      if constexpr (K::kHeldColumns > 0) {
        mma(Tmem<K>::s(), Tmem<K>::held(),
            layout::sub_tile<K::kStepRows, K::kHeldColumns>(streamed, 0, 0), Accumulate::no);
      }
      mma(Tmem<K>::s(), stationary(0), streamed, Accumulate{K::kHeldColumns > 0},
          {K::kHeldColumns, K::kWidth});
      tcgen05::commit(storage_.s_ready);
    });
    const bool is_last = __any_sync(~0U, storage_.step(first).is_last) != 0;
    if constexpr (!K::kSumsGradients) {
      issue([&] {
        tcgen05::commit(storage_.first_ring.empty(first));
        if (is_last) tcgen05::commit(storage_.stationary_ring.empty(at_.stationary));
      });
    }
    return is_last;
  }

  TCGEN05_DEVICE void issue_dp(bool is_last) {
    wait(storage_.second_ring.full(at_.second), at_.second.phase());
    issue([&] {
      mma(Tmem<K>::dp(), stationary(1),
          storage_.buffer(pinned(Storage<K>::second_index(at_.second))), Accumulate::no);
      tcgen05::commit(storage_.dp_ready);
      if constexpr (!K::kSumsWeights && !K::kSwapsBuffers)
        tcgen05::commit(storage_.second_ring.empty(at_.second));
      if (!K::kBorrowsRoom && is_last)
        tcgen05::commit(storage_.stationary_ring.empty(at_.stationary));
    });
  }

  // Takes `kRows` of each slice, from `first` on.
  template <int kRows>
  TCGEN05_DEVICE static void add(typename Tmem<K>::Sum sum, const auto& rounded,
                                 const typename K::Streamed& streamed, int first,
                                 Accumulate accumulate) {
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int slice = 0; slice < K::kSlices; ++slice) {
      mma(sum, layout::sub_tile<kRows>(rounded(slice), first),
          layout::sub_tile<K::kWidth, kRows>(transposed(streamed), 0,
                                             slice * K::kSliceRows + first),
          slice == 0 ? accumulate : Accumulate::yes);
    }
  }

  // With one stage, nvcc would keep all of a tile's descriptors in registers, and spill them.
  TCGEN05_DEVICE static int pinned(int stage) {
    tcgen05::detail::pin(stage);
    return stage;
  }

  [[nodiscard]] TCGEN05_DEVICE const auto& stationary(int operand) const {
    return storage_.stationary[pinned(at_.stationary.stage())][operand][0];
  }

  Storage<K>& storage_;
  Cursors<K> at_;
  tcgen05::RingCursor<1> sums_at_;
  std::uint32_t parity_ = 0;  // Of the step.
};

}  // namespace fmha::detail::backward::blackwell
