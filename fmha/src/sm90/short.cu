// The kernels for short work in sequences of one length. Several of their CTAs share an SM.

#include "epilogue/direct_epilogue.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"
#include "sm90/kernel.cuh"
#include "sm90/warp_decode.cuh"

namespace fmha::detail::sm90 {

// A consumer's step from one work tile to the next is a long chain of latencies. With few blocks in
// a work tile, only other CTAs can fill those.
constexpr KernelShape short_shape(int head_dim, int kv_stages, int ctas_per_sm) {
  return {.head_dim = head_dim,
          .query_tiles = 1,
          .key_tile = 64,
          .q_stages = 2,
          .kv_stages = kv_stages,
          .staged_columns = 64,
          .ctas_per_sm = ctas_per_sm};
}

template <class Config>
using Short = Kernel<Config, StaticScheduler, ContiguousKv, DirectEpilogue>;

template <class Types>
struct Short64 : Short<Config<Types, short_shape(64, 3, 3)>> {};
template <class Types>
struct Short128 : Short<Config<Types, short_shape(128, 2, 2)>> {};

constinit const CompiledKernel kShort64 = compile<Short64>();
constinit const CompiledKernel kShort128 = compile<Short128>();

// The bound counts the threads of all CTAs that should have registers to share an SM.
template <class Types, int kDim>
__global__ void __launch_bounds__(kDim == 64 ? 640 : 32 * WarpDecodePlan::most_warps(kDim), 1)
    warp_decode(const __grid_constant__ typename WarpDecode<Types, kDim>::Params params) {
  using Decode = WarpDecode<Types, kDim>;
  Decode(params, tcgen05::shared_memory<typename Decode::Storage>()).run();
}

template <class Types, int kDim>
Status run_warp_decode(const Call& call) {
  using Decode = WarpDecode<Types, kDim>;
  typename Decode::Params params;
  if (Status status = params.prepare(call); !status.ok()) return status;
  const WarpDecodePlan& plan = params.plan;
  const auto launch = [&](int most_splits) {
    params.plan = WarpDecodePlan::of(call, kDim, most_splits);
    return tcgen05::launch(warp_decode<Types, kDim>,
                           {.grid = static_cast<unsigned>(plan.ctas),
                            .block = static_cast<unsigned>(plan.warps() * tcgen05::kWarpThreads),
                            .shared_bytes = params.shared_bytes(),
                            .cluster = static_cast<unsigned>(plan.splits.value()),
                            .dependent = true,
                            .stream = call.stream,
                            .most_shared_bytes = Decode::kMostSharedBytes},
                           params);
  };
  Status status = launch(WarpDecodePlan::kMaxSplits);
  // A context that has only a part of the card may have no room for a larger cluster.
  if (status.ok() || plan.splits.value() <= WarpDecodePlan::kPortableSplits) return status;
  return launch(WarpDecodePlan::kPortableSplits);
}

template <int kDim>
constexpr CompiledKernel compile_warp_decode() {
  return {{.tile_rows = WarpDecodePlan::kRows,
           .tiles = 1,
           .keys = WarpDecodePlan::kKeys,
           .head_dim = kDim,
           .value_slice = kDim},
          [](const Call& /*call*/) { return Plan{}; },
          run_warp_decode<Bf16, kDim>,
          run_warp_decode<Fp16, kDim>};
}

constinit const CompiledKernel kWarpDecode64 = compile_warp_decode<64>();
constinit const CompiledKernel kWarpDecode128 = compile_warp_decode<128>();
constinit const CompiledKernel kWarpDecode256 = compile_warp_decode<256>();

}  // namespace fmha::detail::sm90
