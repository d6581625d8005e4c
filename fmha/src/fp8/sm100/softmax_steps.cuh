#pragma once

#include <cuda_fp8.h>

#include "epilogue/local_memory.cuh"
#include "fp8/codes.cuh"
#include "fp8/dominant_keys.cuh"
#include "fp8/sm100/half_exp2.cuh"
#include "sm100/storage.cuh"
#include "softmax/mask.cuh"
#include "softmax/softmax_row.cuh"

namespace fmha::detail::sm100 {

/// A softmax group's steps where P is e4m3.
///
/// The MMAs then take half as long, so the softmax alone sets the pace, and every instruction of a
/// usual step counts. Such a step leaves the correction group out. In the others, the warp itself
/// updates its rows of the output, just before it hands P over.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So the reference follows a block's
/// maximum, down as well as up, whenever the block's weights would not fit.
template <class K, class Fragment>
class E4m3Steps {
  using Types = typename K::Types;
  using WorkTile = typename K::WorkTile;
  using Scores = float[K::kKeyTile];
  using Maxima = fp8::BlockMaxima<Fragment>;
  using Dominant = fp8::DominantKeys<Fragment>;
  using Row = SoftmaxRow<Types, 1>;

 public:
  TCGEN05_DEVICE E4m3Steps(Storage<K>& storage, int tile)
      : storage_(storage),
        tile_(tile),
        first_lane_(tcgen05::warp_index() % tcgen05::kWarpgroupWarps * tcgen05::kWarpThreads) {
    clear_output<K>(tile);
  }

  /// Takes all the steps of a work tile. Called by a whole warp.
  TCGEN05_DEVICE void attend(const WorkTile& work, Row& row, const Scoring& scoring) {
    const KeyBlocks blocks = work.blocks();
    for (int block = blocks.last; block >= blocks.first;) {
      // Each lane looks at one of the next blocks.
      std::uint32_t to_prepare =
          __ballot_sync(~0U, needs_preparing(scoring, work, tile_, block - tcgen05::lane_index()));
      const int end = max(block - tcgen05::kWarpThreads, blocks.first - 1);
#pragma unroll 1
      for (; block > end; --block, to_prepare >>= 1) step(work, row, scoring, block, to_prepare & 1);
    }
    ++output_at_;
  }

 private:
  TCGEN05_DEVICE void step(const WorkTile& work, Row& row, const Scoring& scoring, int block,
                           bool prepares) {
    Scores scores;
    load(scores);
    if (prepares) [[unlikely]] {
      prepare_scores<Fragment, K::kKeyTile>(scores, scoring, work, tile_, block, 0, 0,
                                            [&](int /*slot*/) { return work.row(tile_, own_row()); });
    }
    Maxima maxima;
    maxima.find(scores);
    row.max = tcgen05::max_nan(row.max, maxima.of_row[0]);
    const bool is_usual =
        __all_sync(~0U, row.is_plain(scoring) & fits(maxima.of_row[0], maxima.least(0), row, scoring) &
                            !Dominant::may_exist(maxima, scoring)) != 0;
    await_buffer(at_);

    InLocalMemory<Dominant> dominant;
    bool has_dominant = false;
    bool rescales = false;
    float factor = 1;
    if (!is_usual) [[unlikely]] {
      has_dominant = (*dominant).take(scores, maxima, scoring, [&](int /*slot*/) { return row.max; });
      factor = follow(maxima, row, scoring);
      rescales = __any_sync(~0U, factor != 1) != 0;
      if (__any_sync(~0U, row.base(scoring) != 0) != 0) [[unlikely]] {
#pragma unroll
        for (float& score : scores) score -= row.base(scoring);
      }
    }
    store_weights(scores, row, scoring);
    if (rescales || has_dominant) [[unlikely]] {
      await_output();
      if (rescales) rescale_output(factor);
      if (has_dominant) add_values(*dominant, row, scoring);
    }
    signal_issuer<K>(storage_.weight_ring[tile_].full(at_));
    ++at_;
    ++scores_at_;
    ++values_at_;
  }

  [[nodiscard]] TCGEN05_DEVICE tcgen05::Address own_lanes(auto tile, int column = 0) const {
    return tile.address(column).offset(first_lane_, 0);
  }

  TCGEN05_DEVICE void load(Scores& scores) const {
    constexpr int kWidth = 32;
    auto& parts = reinterpret_cast<float (&)[K::kKeyTile / kWidth][kWidth]>(scores);
    storage_.scores_ready[tile_].wait(scores_at_.phase());
    tcgen05::fence_after_thread_sync();
#pragma unroll
    for (int i = 0; i < K::kKeyTile / kWidth; ++i)
      tcgen05::ld<tcgen05::Shape::k32x32b>(parts[i], own_lanes(Tmem<K>::scores(), i * kWidth));
    tcgen05::wait_ld(parts);
    signal_issuer<K>(storage_.scores_loaded);
  }

  // Whether a block's weights may keep the row's reference.
  TCGEN05_DEVICE static bool fits(float largest, float least, const Row& row,
                                  const Scoring& scoring) {
    constexpr float kLog2Of448 = 8.8F;
    // The reference's weight is exact, which matters for a key that outweighs a quarter of the row
    // so far.
    const float highest = fminf(tcgen05::lg2_approx(row.sum.x + row.sum.y) - 2, kLog2Of448);
    const float top = fmaf(largest, scoring.log2_scale, -row.offset);
    // Below a weight of 1, too many of the block's smaller ones would be subnormal.
    return (top <= highest) & (top >= 0) &
           (fmaf(least, scoring.log2_scale, -row.offset) >= fp8::kLog2LeastWeight);
  }

  // Returns the factor for what has been summed so far.
  TCGEN05_DEVICE static float follow(const Maxima& maxima, Row& row, const Scoring& scoring) {
    const float largest = maxima.of_row[0];
    const float least = maxima.least_from(fp8::negligible_below(row.max, scoring), 0);
    const float base = row.base(scoring);
    const bool is_padding = row.offset == INFINITY;
    if (!isfinite(least) || is_padding ||
        (!row.is_empty() && fits(largest - base, least - base, row, scoring)))
      return 1;
    // A narrow block leaves room for later ones to be larger.
    const float needed = ceilf(fmaf(largest - least, scoring.log2_scale, fp8::kLog2LeastWeight));
    return row.move_to(
        largest, fminf(fmaxf(needed, Types::kLog2Reference), fp8::kLog2LargestWeight), scoring);
  }

  TCGEN05_DEVICE void store_weights(const Scores& scores, Row& row, const Scoring& scoring) const {
    constexpr int kCheapPairs = K::kKeyTile / 2 * PP / 16;
    fp8::HalfExp2 cheap_exp2(scoring.log2_scale, row.offset);
    __half2 cheap[kCheapPairs];
    int count = 0;
    int since = 0;
    const auto pair = [&](int i) {
      if ((i / 2 * PP + PO) % 16 < PP) {
        ++since;
        cheap[count] = cheap_exp2(scores[i], scores[i + 1]);
        return __nv_cvt_halfraw2_to_fp8x2(cheap[count++], __NV_SATFINITE, __NV_E4M3);
      }
      const float2 x = tcgen05::fma_f32x2({scores[i], scores[i + 1]}, both(scoring.log2_scale),
                                          both(-row.offset));
      const float2 weights{tcgen05::ex2_approx(x.x), tcgen05::ex2_approx(x.y)};
      if (DEP && since >= DEP) { cheap_exp2.follow(weights.x); since = 0; }
      row.sum = tcgen05::add_f32x2(row.sum, weights);
      return tcgen05::cvt_x2<tcgen05::Type::e4m3>(weights.x, weights.y);
    };
#pragma unroll
    for (int first = 0; first < K::kKeyTile; first += 4 * WIDTH) {
      std::uint32_t words[WIDTH];
#pragma unroll
      for (int word = 0; word < WIDTH; ++word) {
        const std::uint16_t low = pair(first + 4 * word);
        words[word] = fp8::join(low, pair(first + 4 * word + 2));
      }
      tcgen05::st<tcgen05::Shape::k32x32b>(own_lanes(Tmem<K>::weights(at_.buffer(tile_)), first), words);
    }
    row.sum = tcgen05::add_f32x2(row.sum, __half22float2(sum_of<kCheapPairs>(cheap)));
    tcgen05::wait_st();
  }

  // As a tree, so that each term is rounded only a few times.
  template <int kCount>
  TCGEN05_DEVICE static __half2 sum_of(const __half2* terms) {
    if constexpr (kCount == 1) {
      return terms[0];
    } else {
      return __hadd2(sum_of<kCount / 2>(terms), sum_of<kCount - kCount / 2>(terms + kCount / 2));
    }
  }

  TCGEN05_DEVICE void await_buffer(BlockCursor<K> at) const {
    storage_.weight_ring[tile_].wait_empty(at);
    tcgen05::fence_after_thread_sync();
  }

  // From here until it hands P over, this warp has its rows of the output to itself.
  TCGEN05_DEVICE void await_output() const {
    // Where a tile has two, its last P V has read the other buffer.
    if constexpr (K::kWeightBuffers > K::kQueryTiles) {
      BlockCursor<K> next = at_;
      ++next;
      await_buffer(next);
    }
    // The correction may still be writing the last work tile out.
    storage_.output[tile_].wait_empty(output_at_);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void rescale_output(float factor) const {
    constexpr int kChunk = 128;
#pragma unroll 1
    for (int column = 0; column < K::kValueSlice; column += kChunk) {
      auto sums = layout::load_row<kChunk>(Tmem<K>::output(tile_), column);
#pragma unroll
      for (int i = 0; i < kChunk; i += 2) {
        const float2 product = tcgen05::mul_f32x2({sums[i], sums[i + 1]}, both(factor));
        sums[i] = product.x;
        sums[i + 1] = product.y;
      }
      store_row(Tmem<K>::output(tile_), sums, column);
    }
  }

  // V stays in its stage until this step's P V has run.
  TCGEN05_DEVICE void add_values(Dominant& dominant, Row& row, const Scoring& scoring) const {
    constexpr int kChunk = 64;
    storage_.rings.v.wait_full(values_at_);
    const auto& values = storage_.tiles.v[values_at_.stage()];
    dominant.for_each([&](int /*slot*/, int key, float score) {
      const float weight = row.weight_of(score - row.base(scoring), scoring);
      row.sum.x += weight;
#pragma unroll 1
      for (int column = 0; column < K::kValueSlice; column += kChunk) {
        auto sums = layout::load_row<kChunk>(Tmem<K>::output(tile_), column);
#pragma unroll
        for (int i = 0; i < kChunk; i += 16) {
          const auto codes = reinterpret_cast<const uint4&>(values(column + i, key));
          const std::uint32_t words[] = {codes.x, codes.y, codes.z, codes.w};
          float value[16];
#pragma unroll
          for (int j = 0; j < 4; ++j)
            layout::detail::from_cell<__nv_fp8_e4m3>(words[j], value + 4 * j);
#pragma unroll
          for (int j = 0; j < 16; ++j) sums[i + j] = fmaf(weight, value[j], sums[i + j]);
        }
        store_row(Tmem<K>::output(tile_), sums, column);
      }
    });
  }

  Storage<K>& storage_;
  int tile_;
  int first_lane_;
  BlockCursor<K> at_;
  tcgen05::RingCursor<1> scores_at_;
  tcgen05::RingCursor<K::kKvStages> values_at_;
  tcgen05::RingCursor<1> output_at_;  // Counts work tiles.
};

}  // namespace fmha::detail::sm100
