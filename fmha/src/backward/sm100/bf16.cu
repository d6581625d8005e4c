#include "backward/sm100/kernel.cuh"

namespace fmha::detail::backward {

PassKernel blackwell_bf16_kernel(Pass pass, int width) {
  return select_kernel<blackwell::Compiled, __nv_bfloat16>(pass, width);
}

}  // namespace fmha::detail::backward
