#pragma once

#include <tcgen05/ld_st.cuh>

#include "fp8/codes.cuh"
#include "fp8/dominant_keys.cuh"
#include "fp8/half_exp2.cuh"
#include "softmax/softmax_row.cuh"

namespace fmha::detail::fp8::blackwell {

/// Turns a thread's scores, which are one row of a key block, into weights in e4m3.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So the row's reference follows a
/// block's maximum, down as well as up, whenever the block's weights would not fit.
template <class K, class Fragment>
class BlockWeights {
  using Types = typename K::Types;
  using Maxima = BlockMaxima<Fragment>;
  using Row = SoftmaxRow<Types, 1>;

 public:
  /// Whether the row's reference may stay, and no key dominates.
  TCGEN05_DEVICE static bool are_usual(const Maxima& maxima, const Row& row,
                                       const Scoring& scoring) {
    const float largest = maxima.of_row[0];
    return row.is_plain(scoring) & fits(largest, maxima.least(0), row, scoring) &
           (largest <= DominantKeys<Fragment>::bound_over(maxima.least(0), scoring));
  }

  /// Moves the reference if it must. Returns the factor for what has been summed so far.
  TCGEN05_DEVICE static float follow(const Maxima& maxima, Row& row, const Scoring& scoring) {
    const float largest = maxima.of_row[0];
    const float least = maxima.least_from(negligible_below(row.max, scoring), 0);
    const float base = row.base(scoring);
    const bool is_padding = row.offset == INFINITY;
    if (!isfinite(least) || is_padding ||
        (!row.is_empty() && fits(largest - base, least - base, row, scoring)))
      return 1;
    // A narrow block leaves room for later ones to be larger.
    const float needed = ceilf(fmaf(largest - least, scoring.log2_scale, kLog2LeastWeight));
    return row.move_to(largest, fminf(fmaxf(needed, Types::kLog2Reference), kLog2LargestWeight),
                       scoring);
  }

  /// Stores the weights in TMEM, and adds them to the row's sum before they are rounded. Called by
  /// a whole warp.
  TCGEN05_DEVICE static void store(const float (&scores)[K::kKeyTile], tcgen05::Address to,
                                   Row& row, const Scoring& scoring) {
    HalfExp2 half_exp2(scoring.log2_scale, row.offset);
    __half2 halves[kHalfPairs];
    int count = 0;
    int unpaced = 0;
    const auto codes_of = [&](int pair) -> std::uint16_t {
      const float2 two{scores[2 * pair], scores[2 * pair + 1]};
      if ((pair * kHalfPairs + kPairs / 2) % kPairs < kHalfPairs) {
        ++unpaced;
        halves[count] = half_exp2(two);
        return narrow(halves[count++]);
      }
      const float2 x = tcgen05::fma_f32x2(two, both(scoring.log2_scale), both(-row.offset));
      const float2 weights{tcgen05::ex2_approx(x.x), tcgen05::ex2_approx(x.y)};
      if (unpaced >= kPairsPerPace) {
        half_exp2.wait_for(weights.x);
        unpaced = 0;
      }
      row.sum = tcgen05::add_f32x2(row.sum, weights);
      return tcgen05::cvt_x2<Type::e4m3>(weights.x, weights.y);
    };
#pragma unroll
    for (int first = 0; first < kPairs / 2; first += kWordsPerStore) {
      std::uint32_t words[kWordsPerStore];
#pragma unroll
      for (int i = 0; i < kWordsPerStore; ++i) {
        const std::uint16_t low = codes_of(2 * (first + i));
        words[i] = join(low, codes_of(2 * (first + i) + 1));
      }
      tcgen05::st<tcgen05::Shape::k32x32b>(to.offset(0, first), words);
    }
    row.sum = tcgen05::add_f32x2(row.sum, __half22float2(sum_of<kHalfPairs>(halves)));
    tcgen05::wait_st();
  }

 private:
  static constexpr int kPairs = K::kKeyTile / 2;
  static constexpr int kHalfPairs =
      kPairs * 7 / 16;  // They come from HalfExp2, and the others from MUFU.
  // Left to itself, ptxas starts all of HalfExp2's work first and rounds all the weights last, and
  // MUFU idles during both. These two keep them spread among its instructions.
  static constexpr int kPairsPerPace = 3;
  static constexpr int kWordsPerStore = 8;

  TCGEN05_DEVICE static bool fits(float largest, float least, const Row& row,
                                  const Scoring& scoring) {
    constexpr float kLog2Of448 = 8.8F;
    // The reference's weight is exact, which matters for a key that outweighs a quarter of the row
    // so far.
    const float highest = fminf(tcgen05::lg2_approx(row.sum.x + row.sum.y) - 2, kLog2Of448);
    const float top = fmaf(largest, scoring.log2_scale, -row.offset);
    // Below a weight of 1, too many of the block's smaller ones would be subnormal.
    return (top <= highest) & (top >= 0) &
           (fmaf(least, scoring.log2_scale, -row.offset) >= kLog2LeastWeight);
  }
};

}  // namespace fmha::detail::fp8::blackwell
