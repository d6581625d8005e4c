// The e4m3 kernels for many queries in sequences of one length.

#include "epilogue/direct_epilogue.cuh"
#include "fp8/sm90/e4m3.cuh"
#include "fp8/sm90/transposed_kv.cuh"

namespace fmha::detail::fp8::hopper {

// The converter's shared memory goes to the spare warp.
constexpr KernelShape without_converter(KernelShape shape) {
  shape.converter_stages = 0;
  return shape;
}

template <KernelShape kShape>
using Dense = Kernel<E4m3Config<without_converter(kShape)>, TransposingScheduler, TransposedKv,
                     DirectEpilogue>;

struct Dense128 : Dense<kDim128> {};
struct Dense256 : Dense<kDim256> {};

constinit const CompiledKernel kDense128 = compile<Dense128>();
constinit const CompiledKernel kDense256 = compile<Dense256>();

}  // namespace fmha::detail::fp8::hopper
