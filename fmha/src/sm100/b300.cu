// The dense kernel of dim 64, whose softmax is the limit, built for sm_103. A B300's MUFU is twice
// as fast, so it needs no polynomial, but only in this build does ptxas issue the exponentials at
// that rate. The wider kernels are bound by the tensor core, and would gain little.

#include "epilogue/direct_epilogue.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"
#include "sm100/kernel.cuh"

namespace fmha::detail::sm100 {

constexpr KernelShape kDim64OnB300 = [] {
  KernelShape shape = kDim64;
  shape.staged_columns = 64;
  shape.polynomial_pairs = 0;
  return shape;
}();

template <class Types>
struct B300Dense64
    : Kernel<Config<Types, kDim64OnB300>, StaticScheduler, ContiguousKv, DirectEpilogue> {
  static constexpr bool kLoadsMaxima = true;
};

constinit const CompiledKernel kB300Dense64 = compile<B300Dense64>();

}  // namespace fmha::detail::sm100
