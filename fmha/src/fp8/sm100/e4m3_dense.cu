// The e4m3 and block-scaled kernels, for many queries in sequences of one length.

#include "epilogue/direct_epilogue.cuh"
#include "fp8/sm100/e4m3.cuh"
#include "fp8/sm100/scaled_kv.cuh"
#include "schedule/static_scheduler.cuh"

namespace fmha::detail::fp8::blackwell {

template <class Types, template <class> class KvSourceOf>
using Dense = Kernel<sm100::Config<Types, kDim128>, StaticScheduler, KvSourceOf, DirectEpilogue>;

struct Dense128 : Dense<BlackwellE4m3, ContiguousKv> {};
struct Mxfp8 : Dense<BlockScaled<Blocks::mxfp8>, ScaledKv> {};
struct Nvfp4 : Dense<BlockScaled<Blocks::nvfp4>, ScaledKv> {};

constinit const CompiledKernel kDense128 = compile<Dense128>();
constinit const CompiledKernel kMxfp8 = compile<Mxfp8>();
constinit const CompiledKernel kNvfp4 = compile<Nvfp4>();

}  // namespace fmha::detail::fp8::blackwell
