// The kernels for many queries in sequences of one length.

#include "epilogue/direct_epilogue.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"
#include "sm90/kernel.cuh"

namespace fmha::detail::sm90 {

template <class Config>
using Dense = Kernel<Config, StaticScheduler, ContiguousKv, DirectEpilogue>;

template <class Types>
struct Dense64Interleaved : Dense<Config<Types, kDim64, ConsumerKind::interleaved>> {};
template <class Types>
struct Dense64 : Dense<Config<Types, kDim64>> {};
template <class Types>
struct Dense128 : Dense<Config<Types, kDim128>> {};
template <class Types>
struct Dense256 : Dense<Config<Types, kDim256>> {};
template <class Types>
struct Dense512 : Dense<Config<Types, kDim512, ConsumerKind::split_dim>> {};

constinit const CompiledKernel kDense64Interleaved = compile<Dense64Interleaved>();
constinit const CompiledKernel kDense64 = compile<Dense64>();
constinit const CompiledKernel kDense128 = compile<Dense128>();
constinit const CompiledKernel kDense256 = compile<Dense256>();
constinit const CompiledKernel kDense512 = compile<Dense512>();

}  // namespace fmha::detail::sm90
