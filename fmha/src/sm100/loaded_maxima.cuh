#pragma once

#include "sm100/config.cuh"

// A B300's tcgen05.ld.red finds a row's maximum as it loads the row. That saves the softmax 64
// instructions of the chain from a block's scores to its first exponential.
namespace fmha::detail::sm100 {

/// An OnlineSoftmax that may have a block's maximum before update_max().
template <class Softmax>
struct WithLoadedMaxima : Softmax {
  bool has_maximum = false;

  TCGEN05_DEVICE bool update_max(typename Softmax::Scores& scores, const Scoring& scoring,
                                 typename Softmax::Factors& factors) {
    if (!has_maximum) this->take_maxima(scores);
    return this->follow_maxima(scores, scoring, factors);
  }
};

template <class K, class Softmax>
using SoftmaxOf =
    std::conditional_t<requires { K::kLoadsMaxima; }, WithLoadedMaxima<Softmax>, Softmax>;

/// The calling thread's row of scores. `are_final` says that no mask or transform will follow.
template <class K, class Softmax>
TCGEN05_DEVICE auto load_scores(Softmax& /*softmax*/, bool /*are_final*/) {
  return load_row(Tmem<K>::scores());
}

template <class K, class Softmax>
TCGEN05_DEVICE auto load_scores(WithLoadedMaxima<Softmax>& softmax, bool are_final) {
  static_assert(K::kPolynomialPairs == 0, "the polynomial needs maxima that keep a NaN");
  constexpr int kWidth = 32;
  constexpr int kParts = K::kKeyTile / kWidth;
  const tcgen05::Address first =
      Tmem<K>::scores().address().offset(own_row() - tcgen05::lane_index(), 0);
  float parts[kParts][kWidth];
  float maxima[kParts];
#pragma unroll
  for (int i = 0; i < kParts; ++i)
    tcgen05::ld_red<tcgen05::Reduce::max>(parts[i], maxima[i], first.offset(0, i * kWidth));
  tcgen05::wait_ld(parts, maxima);

  layout::Row<K::kKeyTile> scores;
  float largest = softmax.row(0).max;
#pragma unroll
  for (int i = 0; i < K::kKeyTile; ++i) scores[i] = parts[i / kWidth][i % kWidth];
#pragma unroll
  for (const float maximum : maxima) largest = fmaxf(largest, maximum);
  if (are_final) softmax.row(0).max = largest;
  softmax.has_maximum = are_final;
  return scores;
}

}  // namespace fmha::detail::sm100
