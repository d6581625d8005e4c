#pragma once

#include <tcgen05/ld_st.cuh>

#include "fp8/codes.cuh"
#include "fp8/dominant_keys.cuh"
#include "fp8/half_exp2.cuh"
#include "softmax/softmax_row.cuh"

namespace fmha::detail::fp8::blackwell {

/// Turns a thread's scores, which are one row of a key block, into weights in e4m3.
///
/// e4m3 spans only 2^18, which a row's weights soon exceed. So each block of a row is divided by a
/// power of two of its own, which the MMA multiplies back in. The row's reference need not follow
/// the blocks, and the output is rarely rescaled.
template <class K, class Fragment>
class BlockWeights {
  using Types = typename K::Types;
  using Maxima = BlockMaxima<Fragment>;
  using Row = SoftmaxRow<Types, 1>;

 public:
  /// A power of two. Adding kZero to its log2 rounds that to an integer, and leaves the biased
  /// exponent in the float's low bits, which spares the conversions.
  struct Scale {
    static constexpr float kZero = 0x1.8p23F + 127;
    float shifted;

    [[nodiscard]] TCGEN05_DEVICE float log2() const { return shifted - kZero; }
    [[nodiscard]] TCGEN05_DEVICE float value() const { return __uint_as_float(code() << 23); }
    /// Its low byte is the scale in ue8m0.
    [[nodiscard]] TCGEN05_DEVICE std::uint32_t code() const { return __float_as_uint(shifted); }
  };

  /// Whether the row's reference may stay, and no key dominates.
  TCGEN05_DEVICE static bool are_usual(const Maxima& maxima, const Row& row,
                                       const Scoring& scoring) {
    const float largest = maxima.of_row[0];
    return row.is_plain(scoring) & keeps_reference(largest, row, scoring) &
           (largest <= DominantKeys<Fragment>::bound_over(maxima.least(0), scoring));
  }

  /// Makes a block's largest score the reference if it must. Returns the factor for what has been
  /// summed so far.
  TCGEN05_DEVICE static float follow(float largest, Row& row, const Scoring& scoring) {
    const bool is_padding = row.offset == INFINITY;
    if (!isfinite(largest) || is_padding ||
        (!row.is_empty() && keeps_reference(largest - row.base(scoring), row, scoring)))
      return 1;
    return row.move_to(largest, scoring);
  }

  /// The least scale that keeps a block's weights below 448.
  TCGEN05_DEVICE static Scale scale_for(float largest, const Row& row, const Scoring& scoring) {
    // A block this far below the reference adds nothing. The bound keeps a masked one finite.
    constexpr float kLog2Negligible = -100;
    constexpr float kLog2Of448 = 8.8F;
    const float log2_weight = fmaf(largest, scoring.log2_scale, -row.offset);
    return {__fadd_ru(fmaxf(log2_weight - kLog2Of448, kLog2Negligible), Scale::kZero)};
  }

  /// Stores the weights in TMEM, and adds them to the row's sum before they are rounded. Called by
  /// a whole warp.
  TCGEN05_DEVICE static void store(const float (&scores)[K::kKeyTile], Scale scale,
                                   tcgen05::Address to, Row& row, const Scoring& scoring) {
    const float offset = row.offset + scale.log2();
    HalfExp2 half_exp2(scoring.log2_scale, offset);
    float2 sum = both(-0.F);  // Adding it is free.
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
      const float2 x = tcgen05::fma_f32x2(two, both(scoring.log2_scale), both(-offset));
      const float2 weights{tcgen05::ex2_approx(x.x), tcgen05::ex2_approx(x.y)};
      if (unpaced >= kPairsPerPace) {
        half_exp2.wait_for(weights.x);
        unpaced = 0;
      }
      sum = tcgen05::add_f32x2(sum, weights);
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
    sum = tcgen05::add_f32x2(sum, __half22float2(sum_of<kHalfPairs>(halves)));
    row.sum = tcgen05::fma_f32x2(sum, both(scale.value()), row.sum);
    tcgen05::wait_st();
  }

 private:
  static constexpr int kPairs = K::kKeyTile / 2;
  // They come from HalfExp2, and the others from MUFU.
  static constexpr int kHalfPairs = kPairs * 7 / 16;
  // Left to itself, ptxas starts all of HalfExp2's work first and rounds all the weights last, and
  // MUFU idles during both. These two keep them spread among its instructions.
  static constexpr int kPairsPerPace = 3;
  static constexpr int kWordsPerStore = 8;

  // The reference's weight is exact, which matters for a key that outweighs a quarter of the row so
  // far.
  TCGEN05_DEVICE static bool keeps_reference(float largest, const Row& row,
                                             const Scoring& scoring) {
    return fmaf(largest, scoring.log2_scale, -row.offset) <=
           fminf(tcgen05::lg2_approx(row.sum.x + row.sum.y) - 2, Types::kLog2Threshold);
  }
};

}  // namespace fmha::detail::fp8::blackwell
