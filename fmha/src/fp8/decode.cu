// Decoding from an FP8 cache, on both architectures, for queries of any type.
//
// The cache comes twice as fast as one of 16 bits, and shared memory could not keep up with writing
// it out again for a wgmma. So four warps share each block's keys, and widen them in registers.
//
//   warps 0 to 2         warps 4 to 7, the consumers                   warp 3
//   Q, K, V -- rings --> S = Q K^T, softmax, O += P V -- partials -->  joins them, writes the rows

#include "fp8/any_batch.cuh"
#include "fp8/join_warp.cuh"
#include "fp8/kernels.hpp"
#include "kernel/producer.cuh"

namespace fmha::detail::fp8 {

/// P has fp16's range. The operands are bytes, since their types are known only at run time.
struct Bytes : Widened<Fp16> {
  using Element = std::uint8_t;
  using Value = std::uint8_t;
  static constexpr bool kTakesEitherHalf = true;
};

template <int kDim, int kStages>
struct DecodeConfig : AsLoaded<sm90::Config<Bytes,
                                            KernelShape{.head_dim = kDim,
                                                        .query_tiles = 1,
                                                        .key_tile = 128,
                                                        .q_stages = 2,
                                                        .kv_stages = kStages},
                                            sm90::ConsumerKind::fp8, wgmma::kWarpRows>> {
  // Short work tiles leave little time to spare, so the SMs' speeds differ.
  static constexpr int kMostFixedWaves = 8;
  static constexpr auto kQ =
      layout::smem_tile<std::uint8_t>(wgmma::kWarpRows, 2 * kDim, layout::Major::k);
};

template <class K>
__global__ void __launch_bounds__(K::kThreads, 1) decode(const __grid_constant__ Params<K> params) {
  auto& storage = tcgen05::shared_memory<DecodeStorage<K>>();
  if (threadIdx.x == 0) storage.init_barriers();
  __syncthreads();
  params.scheduler.set_up(params.problem, storage.scheduler);
  const int warp = tcgen05::warp_index();
  if (warp < kProducerWarps) return produce(warp, params, storage);
  if (warp == kProducerWarps) {
    JoinWarp<K>::run(params, storage);
  } else {
    DecodeWarp<K>::run(params, storage);
  }
  params.epilogue.finish(params.problem, params.scheduler, storage.epilogue, warp - kProducerWarps,
                         K::kConsumerWarps + 1);
}

template <class K>
Status run_decode(const Call& call) {
  return launch(decode<K>, sizeof(DecodeStorage<K>), call);
}

template <class K>
constexpr CompiledKernel compile_decode() {
  return {K::kTiling, plan<K>, run_decode<K>, run_decode<K>};
}

struct Decode64 : AnyBatch<DecodeConfig<64, 5>> {};
struct Decode128 : AnyBatch<DecodeConfig<128, 5>> {};
struct Decode256 : AnyBatch<DecodeConfig<256, 2>> {};

constinit const CompiledKernel kDecode64 = compile_decode<Decode64>();
constinit const CompiledKernel kDecode128 = compile_decode<Decode128>();
constinit const CompiledKernel kDecode256 = compile_decode<Decode256>();

}  // namespace fmha::detail::fp8
