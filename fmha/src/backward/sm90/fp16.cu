#include "backward/sm90/kernel.cuh"

namespace fmha::detail::backward {

PassKernel hopper_fp16_kernel(Pass pass, int width) {
  return select_kernel<hopper::Compiled, __half, true>(pass, width);
}

}  // namespace fmha::detail::backward
