// The kernels for many queries in sequences of one length.

#include "epilogue/direct_epilogue.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"
#include "sm100/kernel.cuh"

namespace fmha::detail::sm100 {

template <class Config>
using Dense = Kernel<Config, StaticScheduler, ContiguousKv, DirectEpilogue>;

// The other kernels of this dim have too few registers left to stage their output.
constexpr KernelShape kDim64Staged = [] {
  KernelShape shape = kDim64;
  shape.staged_columns = 64;
  return shape;
}();
// P in shared memory leaves room for only half the keys.
constexpr KernelShape kDim128WithSmemP{
    .head_dim = 128, .query_tiles = 2, .key_tile = 64, .kv_stages = 3, .polynomial_pairs = 2};
// One CTA alone would wait for L2, since its one query tile needs all of K and V. A pair's CTAs
// load half each, which also leaves room for blocks of 128 keys.
constexpr KernelShape kDim256Pair{.head_dim = 256,
                                  .query_tiles = 1,
                                  .key_tile = 128,
                                  .ctas = 2,
                                  .is_pair = true,
                                  .staged_columns = 128};

template <class Types>
struct Smem64 : Dense<Config<Types, kDim64, PStorage::smem>> {};
template <class Types>
struct Smem128 : Dense<Config<Types, kDim128WithSmemP, PStorage::smem>> {};
template <class Types>
struct Smem256 : Dense<Config<Types, kDim256, PStorage::smem>> {};
template <class Types>
struct Dense64 : Dense<Config<Types, kDim64Staged>> {};
template <class Types>
struct Dense128 : Dense<Config<Types, kDim128>> {};
template <class Types>
struct Dense256 : Dense<Config<Types, kDim256Pair>> {};

constinit const CompiledKernel kSmem64 = compile<Smem64>();
constinit const CompiledKernel kSmem128 = compile<Smem128>();
constinit const CompiledKernel kSmem256 = compile<Smem256>();
constinit const CompiledKernel kDense64 = compile<Dense64>();
constinit const CompiledKernel kDense128 = compile<Dense128>();
constinit const CompiledKernel kDense256 = compile<Dense256>();

}  // namespace fmha::detail::sm100
