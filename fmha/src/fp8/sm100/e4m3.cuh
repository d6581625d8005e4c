#pragma once

#include "fp8/kernels.hpp"
#include "fp8/sm100/issuers.cuh"
#include "fp8/sm100/softmax_group.cuh"
#include "fp8/types.cuh"
#include "sm100/kernel.cuh"

// Attention in e4m3 on Blackwell: the kernel of sm100/kernel.cuh, with other roles.
//
//   producers          issuers                           softmax groups
//   Q, K -- rings -->  S = Q K^T  --- scores_ready -->   load S
//                                 <-- scores_loaded --   P = softmax(S)
//   V    -- rings -->  O += P V   <-- weights_full ---   rarely: rescale O, add dominant keys
//                         ^ |     --- weights_empty ->        |
//                         ^ | output                          | factor_ring
//                         '-'--- once for each work tile -->  correction group: writes O, clears it
template <class K>
  requires(K::kWeightsAreE4m3)
struct fmha::detail::sm100::Parts<K> {
  using SharedMemory = E4m3Storage<K>;
  using Softmax = E4m3SoftmaxGroup<K>;
  using Correction = E4m3CorrectionGroup<K>;
};

namespace fmha::detail::fp8::blackwell {

inline constexpr KernelShape kDim128{.head_dim = 128,
                                     .query_tiles = 2,
                                     .key_tile = 128,
                                     .q_stages = 2,
                                     .kv_stages = 4,
                                     .staged_columns = 64};

template <class K>
constexpr CompiledKernel compile() {
  return {K::kTiling, plan<K>, sm100::run<K>, sm100::run<K>};
}

}  // namespace fmha::detail::fp8::blackwell
