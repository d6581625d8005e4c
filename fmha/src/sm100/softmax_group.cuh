#pragma once

#include "epilogue/local_memory.cuh"
#include "sm100/loaded_maxima.cuh"
#include "sm100/storage.cuh"
#include "softmax/mask.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that turns one query tile's scores into weights. Each thread has a whole row.
template <class K>
class SoftmaxGroup {
 public:
  TCGEN05_DEVICE SoftmaxGroup(const Params<K>& params, Storage<K>& storage, int tile)
      : params_(params), storage_(storage), tile_(tile) {}

  TCGEN05_DEVICE void run() {
    for_each_work_tile([&](Softmax& softmax, const WorkTile& work) {
      for (int block = work.blocks().last; block >= work.blocks().first; --block)
        step(softmax, work, block);
    });
  }

 protected:
  using WorkTile = typename K::WorkTile;

  /// As softmax/mask.cuh wants a thread's scores described.
  struct Fragment {
    static constexpr int kValues = K::kKeyTile;
    static constexpr int kRows = 1;
    static constexpr int kThreadsPerRow = 1;
    static constexpr int kNeighbours = kValues;

    TCGEN05_DEVICE static constexpr int slot(int /*i*/) { return 0; }
    TCGEN05_DEVICE static constexpr int key(int i) { return i; }
  };
  using Softmax = SoftmaxOf<K, OnlineSoftmax<typename K::Types, Fragment, K::kPolynomialPairs>>;

  [[nodiscard]] TCGEN05_DEVICE decltype(auto) scoring() const {
    return descaler_.scoring(params_.problem);
  }
  [[nodiscard]] TCGEN05_DEVICE QueryRow row(const WorkTile& work) const {
    return work.row(tile_, own_row());
  }

  TCGEN05_DEVICE void for_each_work_tile(const auto& take_steps) {
    InLocalMemory<Softmax> carry;
    if constexpr (K::Types::kHasDescales) wait_for_previous_kernel();
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor) {
      const WorkTile work = *cursor;
      descaler_.read(params_.descales, params_.problem, work);
      Softmax softmax;
      if (WorkTile::kIsRagged && !row(work).exists) softmax.mask_row(0, scoring());
      take_steps(softmax, work);
      finish(softmax, work, *carry);
    }
  }

  TCGEN05_DEVICE void step(Softmax& softmax, const WorkTile& work, int block) {
    const bool is_plain = __any_sync(~0U, needs_preparing(scoring(), work, tile_, block)) == 0;
    const int buffer = at_.buffer(tile_);
    storage_.scores_ready[buffer].template wait<K::kScope>(at_.phase());
    tcgen05::fence_after_thread_sync();
    auto scores = load_scores<K>(softmax, is_plain);
    signal_issuer<K>(storage_.scores_loaded);

    if (!is_plain) {
      prepare_scores<Fragment, K::kKeyTile>(scores.values, scoring(), work, tile_, block, 0, 0,
                                            [&](int /*slot*/) { return row(work); });
    }
    float factor[1];
    softmax.update_max(scores.values, scoring(), factor);
    if (block != work.blocks().last) send_factor(factor[0]);

    // The P V that last read this buffer may still run, unless it is a narrow TS MMA. But P's
    // rounding comes after the wait, and needs exponentials to hide among.
    constexpr int kEarlyKeys = K::kValueSlice > 64 || !K::kWeightsInTmem ? K::kKeyTile / 2 : 0;
    softmax.exponentiate(scores.values, scoring(), 0, kEarlyKeys);
    auto& ring = storage_.weight_ring[tile_];
    ring.template wait_empty<K::kScope>(at_);
    tcgen05::fence_after_thread_sync();
    softmax.exponentiate(scores.values, scoring(), kEarlyKeys);
    if constexpr (K::kWeightsInTmem) {
      store_row(Tmem<K>::weights(buffer), scores);
    } else {
      store_row(storage_.weights.of_buffer[buffer], scores);
    }
    signal_issuer<K>(ring.full(at_));
    ++at_;
  }

  // `carry` is the state of a long row's earlier segments.
  TCGEN05_DEVICE void finish(Softmax& softmax, const WorkTile& work, Softmax& carry) {
    const KeyBlocks blocks = work.blocks();
    SegmentFactors factors{.own = 1, .earlier = 0};
    if (blocks.resumes()) factors = softmax.absorb(0, carry, scoring());
    if (blocks.continues()) {
      carry = softmax;
      send_factor(factors.own, factors.earlier);
    } else {
      RowResult result = softmax.finish(0, descaler_.problem(params_.problem), work, row(work));
      descaler_.apply(params_.descales, params_.problem, work, result);
      send_factor(factors.own * result.multiplier, factors.earlier * result.multiplier);
      params_.epilogue.write_lse(params_.problem, work, row(work), result.lse);
    }
  }

  // Only a work tile's last factor comes with one for the carry.
  TCGEN05_DEVICE void send_factor(float factor, auto... carry_factor) {
    auto& ring = storage_.factor_ring[tile_];
    ring.wait_empty(factor_at_);
    storage_.factors[tile_][own_row()] = factor;
    ((storage_.carry_factors[tile_][own_row()] = carry_factor), ...);
    ring.full(factor_at_).arrive();
    ++factor_at_;
  }

  const Params<K>& params_;
  Storage<K>& storage_;
  int tile_;
  Descaler<typename K::Types> descaler_;
  BlockCursor<K> at_;
  tcgen05::RingCursor<1> factor_at_;
};

}  // namespace fmha::detail::sm100
