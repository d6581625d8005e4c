#pragma once

#include "fp8/kernels.hpp"
#include "fp8/sm100/issuers.cuh"
#include "fp8/sm100/softmax_steps.cuh"
#include "fp8/types.cuh"
#include "sm100/kernel.cuh"

// Attention in e4m3 on Blackwell is the kernel of sm100/kernel.cuh as it stands: tcgen05 takes V in
// its ordinary layout, and keeps as many bits of its sums as it does for 16-bit types.
namespace fmha::detail::fp8::blackwell {

inline constexpr KernelShape kDim128{.head_dim = 128,
                                     .query_tiles = 2,
                                     .key_tile = 128,
                                     .q_stages = 2,
                                     .kv_stages = 4,
                                     .staged_columns = 64,
                                     .polynomial_pairs = 2};

template <class K>
constexpr CompiledKernel compile() {
  return {K::kTiling, plan<K>, sm100::run<K>, sm100::run<K>};
}

}  // namespace fmha::detail::fp8::blackwell
