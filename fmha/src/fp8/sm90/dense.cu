// The e4m3 kernels for many queries in sequences of one length.

#include "epilogue/direct_epilogue.cuh"
#include "fp8/sm90/e4m3.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"

namespace fmha::detail::fp8::hopper {

template <class Config>
using ContiguousBytes = ContiguousKv<AsLoaded<Config>>;
template <KernelShape kShape>
using Dense =
    Kernel<E4m3Config<kShape>, StaticScheduler, ContiguousBytes, DirectEpilogue, Transposer>;

struct Dense128 : Dense<kDim128> {};
struct Dense256 : Dense<kDim256> {};

constinit const CompiledKernel kDense128 = compile<Dense128>();
constinit const CompiledKernel kDense256 = compile<Dense256>();

}  // namespace fmha::detail::fp8::hopper
