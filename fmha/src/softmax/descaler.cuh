#pragma once

#include "problem/call.hpp"
#include "problem/masks.hpp"
#include "problem/types.hpp"
#include "softmax/arithmetic.cuh"

namespace fmha::detail {

/// Turns the results of MMAs on codes into real units. Q's and K's descales join the scale of a
/// work tile's scores, so they cost a step nothing, and V's joins the final division. Types without
/// descales get this form, which changes nothing.
template <class Types, bool = Types::kHasDescales>
struct Descaler {
  /// The kernel's parameter.
  struct Arrays {
    void prepare(const Call& /*call*/, Problem& /*problem*/) {}
  };

  /// Comes before the other calls for a work tile, and after the wait for the previous kernel.
  TCGEN05_DEVICE void read(const Arrays& /*arrays*/, const Problem& /*given*/,
                           const auto& /*work*/) {}
  /// As the work tile's softmax sees them.
  [[nodiscard]] TCGEN05_DEVICE const Problem& problem(const Problem& given) const {
    return given;  // NOLINT(bugprone-return-const-ref-from-parameter): it is a kernel's parameter.
  }
  [[nodiscard]] TCGEN05_DEVICE const Scoring& scoring(const Problem& given) const {
    return given.scoring;
  }
  /// Takes a result of that softmax to the given problem's units.
  TCGEN05_DEVICE void apply(const Arrays& /*arrays*/, const Problem& /*given*/,
                            const auto& /*work*/, RowResult& /*result*/) const {}
};

template <class Types>
class Descaler<Types, true> {
 public:
  struct Arrays {
    MaskArray q;
    MaskArray k;
    MaskArray v;
    int last_sequence;

    void prepare(const Call& call, Problem& problem) {
      const Sequences& sequences = call.arguments.sequences;
      const auto count = sequences.query_offsets != nullptr ? sequences.count : problem.batch;
      last_sequence = std::max(static_cast<int>(count) - 1, 0);
      q = make_mask_array(count == 0 ? Input{} : call.descales->q);
      k = make_mask_array(count == 0 ? Input{} : call.descales->k);
      v = make_mask_array(count == 0 ? Input{} : call.descales->v);
      // The weights' type is not always q's.
      problem.scoring.rescale_threshold = log2_threshold_of<Types>() / problem.scoring.log2_scale;
    }

    /// NaN for one that is negative. The tokens of no sequence count as the last's.
    [[nodiscard]] TCGEN05_DEVICE float of(const MaskArray& array, const auto& work) const {
      if (!array.is_given()) return 1;
      const float descale = *array.row<float>(
          {.batch = min(work.sequence(), last_sequence), .token = 0, .head = work.kv_head()});
      return descale >= 0 ? descale : NAN;
    }
  };

  TCGEN05_DEVICE void read(const Arrays& arrays, const Problem& given, const auto& work) {
    const Scoring& scoring = given.scoring;
    const float descale = arrays.of(arrays.q, work) * arrays.of(arrays.k, work);
    // A transform takes the descales in. Otherwise the scale does, and must stay above zero, or a
    // masked score would become NaN. At 1e-30 every logit is as good as zero.
    const bool is_plain = scoring.transform == Scoring::Transform::none;
    log2_scale_ =
        is_plain ? tcgen05::max_nan(scoring.log2_scale * descale, 1e-30F) : scoring.log2_scale;
    inner_or_huge_ =
        is_plain ? kHugeLogit * tcgen05::rcp_approx(log2_scale_) : scoring.inner * descale;
  }

  [[nodiscard]] TCGEN05_DEVICE Problem problem(const Problem& given) const {
    Problem result = given;
    result.scoring = scoring(given);
    return result;
  }

  [[nodiscard]] TCGEN05_DEVICE Scoring scoring(const Problem& given) const {
    Scoring result = given.scoring;
    result.inner = inner_or_huge_;
    result.huge = result.transform == Scoring::Transform::none ? inner_or_huge_ : result.huge;
    result.log2_scale = log2_scale_;
    result.scale = log2_scale_ * kLn2;
    result.rescale_threshold *= given.scoring.log2_scale * (result.huge / kHugeLogit);
    return result;
  }

  TCGEN05_DEVICE void apply(const Arrays& arrays, const Problem& given, const auto& work,
                            RowResult& result) const {
    result.multiplier *= arrays.of(arrays.v, work);
    if (result.lse.anchor != 0) result.lse.anchor *= log2_scale_ / given.scoring.log2_scale;
  }

 private:
  // A step has registers for only two values.
  float log2_scale_;
  float inner_or_huge_;
};

}  // namespace fmha::detail
