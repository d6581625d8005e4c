// Decoding from an FP8 cache, on both architectures, for queries of any type.
//
// The cache comes twice as fast as one of 16 bits, and shared memory could not keep up with writing
// it out again for a wgmma. So four warps share each block's keys, and widen them in registers.
//
//   producers            consumer warps 0 to 3                         consumer warp 0
//   Q, K, V -- rings --> S = Q K^T, softmax, O += P V -- partials -->  joins them, writes the rows

#include "fp8/any_batch.cuh"
#include "fp8/decode_warp.cuh"
#include "fp8/kernels.hpp"
#include "kernel/producer.cuh"

#ifndef X_CTAS
#define X_CTAS 1
#endif
#ifndef X_STAGES
#define X_STAGES 4
#endif
namespace fmha::detail::fp8 {

/// P has fp16's range. The operands are bytes, since their types are known only at run time.
struct Bytes : Widened<Fp16> {
  using Element = std::uint8_t;
  using Value = std::uint8_t;
  static constexpr bool kTakesEitherHalf = true;
};

template <int kDim, int kStages, int kCtasPerSm>
struct DecodeConfig : AsLoaded<sm90::Config<Bytes,
                                            KernelShape{.head_dim = kDim,
                                                        .query_tiles = 1,
                                                        .key_tile = 128,
                                                        .q_stages = 2,
                                                        .kv_stages = kStages,
                                                        .ctas_per_sm = kCtasPerSm},
                                            sm90::ConsumerKind::fp8, wgmma::kWarpRows>> {
  static constexpr auto kQ =
      layout::smem_tile<std::uint8_t>(wgmma::kWarpRows, 2 * kDim, layout::Major::k);
};

template <class K>
__global__ void __launch_bounds__(K::kThreads, K::kTiling.ctas_per_sm)
    decode(const __grid_constant__ Params<K> params) {
  auto& storage = tcgen05::shared_memory<typename DecodeWarp<K>::Storage>();
  if (threadIdx.x == 0) storage.init_barriers();
  __syncthreads();
  params.scheduler.set_up(params.problem, storage.scheduler);
  if (const int warp = tcgen05::warp_index(); warp < tcgen05::kWarpgroupWarps) {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_dec<56>();
    produce(warp, params, storage);
  } else {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_inc<200>();
    DecodeWarp<K>::run(params, storage);
    params.epilogue.finish(params.problem, params.scheduler, storage.epilogue,
                           sm90::consumer_warp(), K::kConsumerWarps);
  }
}

template <class K>
Status run_decode(const Call& call) {
  return launch(decode<K>, sizeof(typename DecodeWarp<K>::Storage), call);
}

template <class K>
constexpr CompiledKernel compile_decode() {
  return {K::kTiling, plan<K>, run_decode<K>, run_decode<K>};
}

struct Decode64 : AnyBatch<DecodeConfig<64, 2, 2>> {};
struct Decode128 : AnyBatch<DecodeConfig<128, X_STAGES, X_CTAS>> {};
struct Decode256 : AnyBatch<DecodeConfig<256, 2, 1>> {};

constinit const CompiledKernel kDecode64 = compile_decode<Decode64>();
constinit const CompiledKernel kDecode128 = compile_decode<Decode128>();
constinit const CompiledKernel kDecode256 = compile_decode<Decode256>();

}  // namespace fmha::detail::fp8
