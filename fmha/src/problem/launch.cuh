#pragma once

#include <cstddef>
#include <tcgen05/launch.cuh>

#include "problem/cuda_status.hpp"

namespace fmha::detail {

struct Grid {
  int ctas;
  int threads;
  int shared_bytes = 0;
  int cluster = 1;  // CTAs.
};

/// Lets the next kernel start, and waits for the previous one. Every kernel here may start early,
/// which hides its launch, so each thread that is first to touch global memory must call this.
TCGEN05_DEVICE void follow_previous_kernel() {
  tcgen05::griddep_launch_dependents();
  tcgen05::griddep_wait();
}

template <class Parameters>
Status launch(void (*kernel)(Parameters), const Grid& grid, const Parameters& parameters,
              cudaStream_t stream) {
  cudaLaunchAttribute attributes[2]{};
  auto& [early, cluster] = attributes;
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {.x = static_cast<unsigned>(grid.cluster), .y = 1, .z = 1};
  const cudaLaunchConfig_t config{.gridDim = grid.ctas,
                                  .blockDim = grid.threads,
                                  .dynamicSmemBytes = static_cast<std::size_t>(grid.shared_bytes),
                                  .stream = stream,
                                  .attrs = attributes,
                                  .numAttrs = grid.cluster > 1 ? 2U : 1U};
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
