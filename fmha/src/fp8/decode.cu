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
                                                        .q_stages = kCtasPerSm == 1 ? 2 : 1,
                                                        .kv_stages = kStages,
                                                        .ctas_per_sm = kCtasPerSm},
                                            sm90::ConsumerKind::fp8, wgmma::kWarpRows>> {
  static constexpr auto kQ =
      layout::smem_tile<std::uint8_t>(wgmma::kWarpRows, 2 * kDim, layout::Major::k);
};

template <class K>
__global__ void __launch_bounds__(K::kThreads, K::kTiling.ctas_per_sm)
    decode(const __grid_constant__ Params<K> params) {
  auto& storage = tcgen05::shared_memory<DecodeStorage<K>>();
  if (threadIdx.x == 0) storage.init_barriers();
  __syncthreads();
  params.scheduler.set_up(params.problem, storage.scheduler);
  const int warp = tcgen05::warp_index();
  constexpr int kRowsWritten = kFirstFreeBarrier;
  constexpr int kWriters = (K::kConsumerWarps + 1) * tcgen05::kWarpThreads;
  if (warp < tcgen05::kWarpgroupWarps) {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_dec<104>();
    if (warp < kProducerWarps) return produce(warp, params, storage);
    JoinWarp<K>::run(params, storage);
    tcgen05::bar_arrive(kRowsWritten, kWriters);
  } else {
    if constexpr (K::kMovesRegisters) tcgen05::setmaxnreg_inc<152>();
    DecodeWarp<K>::run(params, storage);
    tcgen05::bar_sync(kRowsWritten, kWriters);
    params.epilogue.finish(params.problem, params.scheduler, storage.epilogue, sm90::consumer_warp(),
                           K::kConsumerWarps);
  }
}

template <class K>
Status run_decode(const Call& call) {
  constexpr int kReservedBytes = 1024;  // Of each CTA.
  static_assert((sizeof(DecodeStorage<K>) + kReservedBytes) * K::kTiling.ctas_per_sm <=
                tcgen05::kMaxSharedBytes + kReservedBytes, "the CTAs would not share an SM");
  return launch(decode<K>, sizeof(DecodeStorage<K>), call);
}

template <class K>
constexpr CompiledKernel compile_decode() {
  return {K::kTiling, plan<K>, run_decode<K>, run_decode<K>};
}

struct Decode64 : AnyBatch<DecodeConfig<64, 5, 1>> {};
struct Decode128 : AnyBatch<DecodeConfig<128, X_STAGES, X_CTAS>> {};
struct Decode256 : AnyBatch<DecodeConfig<256, 2, 1>> {};

constinit const CompiledKernel kDecode64 = compile_decode<Decode64>();
constinit const CompiledKernel kDecode128 = compile_decode<Decode128>();
constinit const CompiledKernel kDecode256 = compile_decode<Decode256>();

}  // namespace fmha::detail::fp8
