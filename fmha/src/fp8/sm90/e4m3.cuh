#pragma once

#include "fp8/kernels.hpp"
#include "fp8/sm90/consumer.cuh"
#include "fp8/sm90/transposer.cuh"
#include "sm90/kernel.cuh"

// Attention in e4m3 on Hopper: the kernel of sm90/kernel.cuh, with one more warpgroup.
//
//   producers    Q, K --------------------------------> consumers   S = Q K^T
//                V ----> transposer --> V transposed -->            O += factor * (P V)
//
// The dense kernels do without that warpgroup; see transposed_kv.cuh.
namespace fmha::detail::fp8::hopper {

template <KernelShape kShape>
struct E4m3Config : sm90::Config<HopperE4m3, kShape, sm90::ConsumerKind::fp8> {
  static constexpr auto kV =
      layout::smem_tile<__nv_fp8_e4m3>(kShape.value_slice, kShape.key_tile, layout::Major::k);
};

// Wherever the exponentials set the pace, every other instruction adds to it. So a block is as long
// as the registers allow.
inline constexpr KernelShape kDim128{.head_dim = 128,
                                     .query_tiles = 2,
                                     .key_tile = 256,
                                     .q_stages = 2,
                                     .staged_columns = 128,
                                     .converter_stages = 1};
inline constexpr KernelShape kDim256{.head_dim = 256,
                                     .query_tiles = 2,
                                     .key_tile = 128,
                                     .staged_columns = 128,
                                     .converter_stages = 1};

template <class K>
constexpr CompiledKernel compile() {
  return {K::kTiling, plan<K>, sm90::run<K>, sm90::run<K>};
}

}  // namespace fmha::detail::fp8::hopper
