#pragma once

#include <cstddef>

#include "common/cuda_status.hpp"

namespace fmha::detail {

struct Grid {
  int ctas;
  int threads;
  int shared_bytes = 0;
  /// It may start while the previous kernel runs, and so must call griddep_wait().
  bool starts_early = false;
};

template <class Parameters>
Status launch(void (*kernel)(Parameters), const Grid& grid, const Parameters& parameters,
              cudaStream_t stream) {
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{.gridDim = grid.ctas,
                                  .blockDim = grid.threads,
                                  .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                  .stream = stream,
                                  .attrs = &early,
                                  .numAttrs = grid.starts_early ? 1U : 0U};
  void* arguments[] = {const_cast<Parameters*>(&parameters)};
  cudaError_t error = cudaSuccess;
  if (grid.shared_bytes > 0)
    error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 grid.shared_bytes);
  if (error == cudaSuccess)
    error = cudaLaunchKernelExC(&config, reinterpret_cast<const void*>(kernel), arguments);
  return cuda_status(error, "launch a kernel");
}

}  // namespace fmha::detail
