#include "backward/sm100/kernel.cuh"

namespace fmha::detail::backward {

PassKernel blackwell_bf16_kernel(Pass pass, int width) {
  return select_kernel<blackwell::Kernels<__nv_bfloat16>::Compiled>(pass, width);
}

}  // namespace fmha::detail::backward
