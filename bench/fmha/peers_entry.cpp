#include <cstdio>

#include <fmha/fmha.hpp>

/// Self-attention on dense bf16 arrays of (batch, seq, heads, dim), for peers.py. Returns 0 on
/// success.
extern "C" int attend(const __nv_bfloat16* q, const __nv_bfloat16* k, const __nv_bfloat16* v,
                      __nv_bfloat16* out, float* lse, const fmha::Shape* shape, bool causal,
                      CUstream_st* stream) {
  const fmha::Status status =
      fmha::forward({.q = fmha::bshd(q, *shape),
                     .k = fmha::bshd(k, *shape),
                     .v = fmha::bshd(v, *shape),
                     .out = fmha::bshd(out, *shape),
                     .lse = lse,
                     .mask = causal ? fmha::Mask::causal : fmha::Mask::none},
                    stream);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return static_cast<int>(status.code());
}
