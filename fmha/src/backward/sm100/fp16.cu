#include "backward/sm100/kernel.cuh"

namespace fmha::detail::backward {

PassKernel blackwell_fp16_kernel(Pass pass, int width) {
  return select_kernel<blackwell::Compiled, __half>(pass, width);
}

}  // namespace fmha::detail::backward
