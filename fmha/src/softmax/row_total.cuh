#pragma once

#include "softmax/arithmetic.cuh"

namespace fmha::detail {

/// A whole row's LSE, and the share of the softmax that its keys have beside the sink.
struct RowTotal {
  float lse;
  float share;
};

/// `keys_lse` is the LSE of the keys alone. If a row should have keys, and that is not finite, its
/// scores have left fp32's range or its sequence is faulty. Then both results are NaN, since zeros
/// would pass for a row that sees no key.
TCGEN05_DEVICE RowTotal row_total(const float* sinks, int head, float keys_lse,
                                  bool should_have_keys) {
  if (should_have_keys && !isfinite(keys_lse)) keys_lse = NAN;
  if (sinks == nullptr) return {.lse = keys_lse, .share = 1};
  const float sink = sinks[head];
  const float larger = fmaxf(keys_lse, sink);
  const float log2_ratio = (sink - keys_lse) * kLog2E;
  const float extra = tcgen05::lg2_approx(1 + tcgen05::ex2_approx(-fabsf(log2_ratio)));
  return {.lse = larger > -INFINITY ? fmaf(extra, kLn2, larger) : keys_lse,
          .share = tcgen05::rcp_approx(1 + tcgen05::ex2_approx(log2_ratio))};
}

}  // namespace fmha::detail
