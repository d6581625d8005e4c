#include "backward/sm90/kernel.cuh"

namespace fmha::detail::backward {

PassKernel hopper_bf16_kernel(Pass pass, int width) {
  return select_kernel<hopper::Compiled, __nv_bfloat16, true>(pass, width);
}

}  // namespace fmha::detail::backward
