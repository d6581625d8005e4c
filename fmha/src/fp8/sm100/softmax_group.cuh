#pragma once

#include "fp8/sm100/block_weights.cuh"
#include "fp8/sm100/weight_buffers.cuh"
#include "sm100/softmax_group.cuh"

namespace fmha::detail::sm100 {

/// The softmax group where P is e4m3.
///
/// The MMAs then take half as long, so the softmax alone sets the pace, and every instruction of a
/// usual step counts. So no step involves the correction group. In the few that must change the
/// output, the warp does so itself, just before it hands P over.
template <class K>
class E4m3SoftmaxGroup : SoftmaxGroup<K> {
  using Base = SoftmaxGroup<K>;

 public:
  TCGEN05_DEVICE E4m3SoftmaxGroup(const Params<K>& params, E4m3Storage<K>& storage, int tile)
      : Base(params, storage, tile),
        storage_(storage),
        first_lane_(tcgen05::warp_index() % tcgen05::kWarpgroupWarps * tcgen05::kWarpThreads) {
    constexpr layout::ScaleLayout kScales = TmemWeightScales<K>::kOfWeights;
    // Without the shuffle, ptxas would work this out anew in each step.
    own_scales_ = __shfl_sync(~0U, kScales(own_row(), 0), tcgen05::lane_index());
  }

  TCGEN05_DEVICE void run() {
    clear_output<K>(tile_);
    if (tile_ == 0) {
      TmemWeightScales<K>::set_those_of_values(first_lane_);
    } else {
      at_ = at_.advanced(1);
    }
    this->for_each_work_tile([&](auto& softmax, const WorkTile& work) {
      const int first = work.blocks().first;
      dominant_bound_ = -INFINITY;
      for (int block = work.blocks().last; block >= first;) {
        // Each lane looks at one of the next blocks.
        std::uint32_t to_prepare = __ballot_sync(
            ~0U, needs_preparing(scoring(), work, tile_, block - tcgen05::lane_index()));
        const int end = max(block - tcgen05::kWarpThreads, first - 1);
#pragma unroll 1
        for (; block > end; --block, to_prepare >>= 1)
          step(softmax.row(0), work, block, to_prepare % 2 != 0);
      }
      // HalfExp2 turns NaN into 0, but the maximum has kept it.
      if (!(softmax.row(0).max < INFINITY)) softmax.row(0).sum.x = NAN;
      ++work_at_;
    });
  }

 private:
  using Base::scoring, Base::tile_;
  using WorkTile = typename K::WorkTile;
  using Fragment = typename Base::Fragment;
  using Scores = float[K::kKeyTile];
  using Weights = fp8::blackwell::BlockWeights<K, Fragment>;
  using Dominant = fp8::DominantKeys<Fragment>;
  using Row = SoftmaxRow<typename K::Types, 1>;

  TCGEN05_DEVICE void step(Row& row, const WorkTile& work, int block, bool prepares) {
    Scores scores;
    load(scores);
    if (prepares) [[unlikely]] {
      prepare_scores<Fragment, K::kKeyTile>(scores, scoring(), work, tile_, block, 0, 0,
                                            [&](int /*slot*/) { return this->row(work); });
    }
    fp8::BlockMaxima<Fragment> maxima;
    maxima.find(scores);
    row.max = tcgen05::max_nan(row.max, maxima.of_row[0]);
    auto scale = Weights::scale_for(maxima.of_row[0], row, scoring());
    const bool is_row_usual = Weights::are_usual(maxima, row, scoring());
    const bool is_usual = __all_sync(~0U, is_row_usual) != 0;
    // Any later, this wait would cut the exponentials in two, and ptxas would order them badly.
    await_buffer(at_);

    Dominant dominant;
    bool has_dominant = false;
    bool rescales = false;
    float factor = 1;
    if (!is_usual) [[unlikely]] {
      has_dominant = dominant.take(scores, maxima, scoring(), {dominant_bound_},
                                   [&](int /*slot*/) { return row.max; });
      // Usual blocks are spared this. A row's bits must not depend on the warp's other rows.
      if (!is_row_usual) {
        dominant_bound_ =
            Dominant::next_bound(dominant_bound_, maxima.of_row[0], maxima.least(0), scoring());
      }
      factor = Weights::follow(maxima.of_row[0], row, scoring());
      scale = Weights::scale_for(maxima.of_row[0] - row.base(scoring()), row, scoring());
      rescales = __any_sync(~0U, factor != 1) != 0;
      if (__any_sync(~0U, row.base(scoring()) != 0) != 0) [[unlikely]] {
#pragma unroll
        for (float& score : scores) score -= row.base(scoring());
      }
    }
    store_scale(scale.code());
    Weights::store(scores, scale, own_lanes(Tmem<K>::weights(at_.buffer)), row, scoring());
    if (rescales || has_dominant) [[unlikely]] {
      await_output();
      if (rescales) rescale_output(factor);
      if (has_dominant) add_values(dominant, row);
    }
    signal_issuer<K>(storage_.weights_full[at_.buffer]);
    at_ = at_.advanced(K::kQueryTiles);
    ++scores_at_;
    ++values_at_;
  }

  // The MMA takes a scale for each 32 keys, and a row's four lie side by side.
  TCGEN05_DEVICE void store_scale(std::uint32_t code) const {
    reinterpret_cast<std::uint32_t&>(storage_.weight_scales[at_.buffer].bytes[own_scales_]) =
        __byte_perm(code, 0, 0);
  }

  // load_row() and store_row() would work this out anew each time, and not in uniform registers.
  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address own_lanes(auto tile) const {
    return tile.address().offset(first_lane_, 0);
  }

  TCGEN05_DEVICE void load(Scores& scores) const {
    constexpr int kWidth = 32;
    auto& parts = reinterpret_cast<float (&)[K::kKeyTile / kWidth][kWidth]>(scores);
    storage_.scores_ready[tile_].wait(scores_at_.phase());
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int i = 0; i < K::kKeyTile / kWidth; ++i) {
      tcgen05::ld<tcgen05::Shape::k32x32b>(parts[i],
                                           own_lanes(Tmem<K>::scores()).offset(0, i * kWidth));
    }
    tcgen05::wait_ld(parts);
    signal_issuer<K>(storage_.scores_loaded);
  }

  TCGEN05_DEVICE void await_buffer(StepCursor<K> at) const {
    storage_.weights_empty[at.buffer].wait(at.phase ^ 1);
    tcgen05::fence_after_thread_sync();
  }

  // From here until it hands P over, this warp has its rows of the output to itself.
  TCGEN05_DEVICE void await_output() const {
    // This tile's last P V is done when its buffer is free again.
    await_buffer(at_.advanced(K::kWeightBuffers - K::kQueryTiles));
    // The correction group may still be writing the last work tile out.
    storage_.output[tile_].wait_empty(work_at_);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void rescale_output(float factor) const {
    constexpr int kChunk = 128;
#pragma unroll 1
    for (int column = 0; column < K::kValueSlice; column += kChunk) {
      auto sums = layout::load_row<kChunk>(Tmem<K>::output(tile_), column);
      multiply_pairs(sums.values, factor);
      store_row(Tmem<K>::output(tile_), sums, column);
    }
  }

  // V stays in its stage until this step's P V has run.
  TCGEN05_DEVICE void add_values(const Dominant& dominant, Row& row) const {
    constexpr int kChunk = 64;
    constexpr int kPerLoad = sizeof(uint4);
    storage_.rings.v.wait_full(values_at_);
    const auto& values = storage_.tiles.v[values_at_.stage()];
    dominant.for_each([&](int key, const float (&scores)[1]) {
      const float weight = row.weight_of(scores[0], scoring());
      row.sum.x += weight;
#pragma unroll 1
      for (int column = 0; column < K::kValueSlice; column += kChunk) {
        auto sums = layout::load_row<kChunk>(Tmem<K>::output(tile_), column);
#pragma unroll
        for (int first = 0; first < kChunk; first += kPerLoad) {
          const auto [x, y, z, w] =
              uint4{reinterpret_cast<const uint4&>(values(column + first, key))};
          const std::uint32_t words[] = {x, y, z, w};
          float widened[kPerLoad];
#pragma unroll
          for (int i = 0; i < kPerLoad; i += 4)
            layout::detail::from_cell<__nv_fp8_e4m3>(words[i / 4], widened + i);
#pragma unroll
          for (int i = 0; i < kPerLoad; ++i)
            sums[first + i] = fmaf(weight, widened[i], sums[first + i]);
        }
        store_row(Tmem<K>::output(tile_), sums, column);
      }
    });
  }

  E4m3Storage<K>& storage_;
  int first_lane_;
  int own_scales_;        // Where this thread's row has them in a tile.
  float dominant_bound_;  // See DominantKeys::next_bound().
  StepCursor<K> at_;
  tcgen05::RingCursor<1> scores_at_;
  tcgen05::RingCursor<K::kKvStages> values_at_;
  tcgen05::RingCursor<1> work_at_;
};

}  // namespace fmha::detail::sm100
