#pragma once

#include "sm100/swapped/config.cuh"
#include "softmax/mask.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that turns the transposed scores into weights. Eight lanes share each row.
template <class K>
class SwappedSoftmaxGroup {
 public:
  TCGEN05_DEVICE SwappedSoftmaxGroup(const Params<K>& params, SwappedStorage<K>& storage,
                                     int /*tile*/)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    Softmax carry;
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor) {
      const WorkTile work = *cursor;
      const QueryRow row = work.row(0, Part::row());
      Softmax softmax;
      if (!row.exists) softmax.mask_row(0, scoring());
      for (int block = work.blocks().last; block >= work.blocks().first; --block, ++at_)
        step(softmax, work, row, block);
      finish(softmax, work, row, carry);
    }
  }

 private:
  using WorkTile = typename K::WorkTile;
  using Part = RowPart<K::kKeyTile>;
  using Softmax = OnlineSoftmax<typename K::Types, Part, 0>;

  [[nodiscard]] TCGEN05_DEVICE const Scoring& scoring() const { return params_.problem.scoring; }

  TCGEN05_DEVICE void step(Softmax& softmax, const WorkTile& work, QueryRow row, int block) {
    const bool is_plain = __any_sync(~0U, needs_preparing(scoring(), work, 0, block)) == 0;
    storage_.scores_ready[at_.stage()].wait(at_.phase());
    tcgen05::fence_after_thread_sync();
    const auto tile = Tmem<K>::scores().tile;
    auto scores = load_row(tile);
    signal_issuer<K>(storage_.scores_loaded);
    scores = storage_.score_rows.exchange(tile, scores);

    if (!is_plain) {
      prepare_scores<Part, K::kKeyTile>(scores.values, scoring(), work, 0, block, 0,
                                        Part::first_column(), [&](int /*slot*/) { return row; });
    }
    float factor[1];
    softmax.update_max(scores.values, scoring(), factor);
    if (block != work.blocks().last) send_factor(factor[0], 0);
    softmax.exponentiate(scores.values, scoring());

    storage_.weight_ring[0].wait_empty(at_);
    auto& weights = storage_.weights.of_buffer[at_.stage()];
#pragma unroll
    for (int i = 0; i < Part::kValues; i += Part::kNeighbours) {
      reinterpret_cast<uint2&>(weights(Part::row(), Part::first_column() + Part::key(i))) = {
          layout::pack<typename K::Value>(scores[i], scores[i + 1]),
          layout::pack<typename K::Value>(scores[i + 2], scores[i + 3])};
    }
    tcgen05::fence_proxy_async();
    storage_.weight_ring[0].full(at_).arrive();
  }

  // `carry` is the state of a long row's earlier segments.
  TCGEN05_DEVICE void finish(Softmax& softmax, const WorkTile& work, QueryRow row, Softmax& carry) {
    SegmentFactors factors{.own = 1, .earlier = 0};
    if (work.blocks().resumes()) factors = softmax.absorb(0, carry, scoring());
    carry = softmax;
    RowResult result{.multiplier = 1, .lse = {}};
    if (!work.blocks().continues()) result = softmax.finish(0, params_.problem, work, row);
    send_factor(factors.own * result.multiplier, factors.earlier * result.multiplier);
    if (!work.blocks().continues() && Part::first_column() == 0)
      params_.epilogue.write_lse(params_.problem, work, row, result.lse);
  }

  TCGEN05_DEVICE void send_factor(float factor, float carry_factor) {
    storage_.factor_ring[0].wait_empty(factor_at_);
    if (Part::first_column() == 0) {
      storage_.factors[0][Part::row()] = factor;
      storage_.carry_factors[0][Part::row()] = carry_factor;
    }
    storage_.factor_ring[0].full(factor_at_).arrive();
    ++factor_at_;
  }

  const Params<K>& params_;
  SwappedStorage<K>& storage_;
  BlockCursor<K> at_;
  tcgen05::RingCursor<1> factor_at_;
};

}  // namespace fmha::detail::sm100
