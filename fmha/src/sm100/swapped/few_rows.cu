// The kernels for a few rows of each KV head, in any batch. config.cuh has their picture.

#include "epilogue/split_kv_epilogue.cuh"
#include "load/paged_kv.cuh"
#include "schedule/varlen_scheduler.cuh"
#include "sm100/kernel.cuh"
#include "sm100/swapped/correction_group.cuh"
#include "sm100/swapped/softmax_group.cuh"

namespace fmha::detail::sm100 {

template <SwapsOperands K>
struct Parts<K> {
  using SharedMemory = SwappedStorage<K>;
  using Softmax = SwappedSoftmaxGroup<K>;
  using Correction = SwappedCorrectionGroup<K>;
};

template <class Types, int kDim, int kStages>
using Swapped = Kernel<SwappedConfig<Types, KernelShape{.head_dim = kDim,
                                                        .query_tiles = 1,
                                                        .key_tile = 128,
                                                        .q_stages = 2,
                                                        .kv_stages = kStages}>,
                       VarlenScheduler, PagedKv, SplitKvEpilogue>;

template <class Types>
struct Swapped64 : Swapped<Types, 64, 6> {};
template <class Types>
struct Swapped128 : Swapped<Types, 128, 3> {};

constinit const CompiledKernel kSwapped64 = compile<Swapped64>();
constinit const CompiledKernel kSwapped128 = compile<Swapped128>();

}  // namespace fmha::detail::sm100
