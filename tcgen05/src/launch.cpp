#include <string>

#include <tcgen05/launch.hpp>

namespace tcgen05::detail {
namespace {

Status status_of(cudaError_t error, const std::string& action) {
  if (error == cudaSuccess) return {};
  cudaGetLastError();  // The caller gets the error, so a later call must not find it again.
  return {Status::Code::cuda_error, "cannot " + action + ": " + cudaGetErrorString(error)};
}

}  // namespace

Status launch(const void* kernel, const LaunchConfig& config, const void* const* arguments) {
  if (config.shared_bytes > 0) {
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(config.shared_bytes));
    if (error != cudaSuccess) {
      return status_of(error, "launch a kernel with " + std::to_string(config.shared_bytes) +
                                  " bytes of dynamic shared memory");
    }
  }

  cudaLaunchAttribute attributes[2]{};
  unsigned count = 0;
  if (config.dependent) {
    attributes[count].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[count++].val.programmaticStreamSerializationAllowed = 1;
  }
  if (const auto [x, y, z] = config.cluster; x != 1 || y != 1 || z != 1) {
    attributes[count].id = cudaLaunchAttributeClusterDimension;
    attributes[count++].val.clusterDim = {.x = x, .y = y, .z = z};
  }
  const cudaLaunchConfig_t native{.gridDim = config.grid,
                                  .blockDim = config.block,
                                  .dynamicSmemBytes = config.shared_bytes,
                                  .stream = config.stream,
                                  .attrs = attributes,
                                  .numAttrs = count};
  const cudaError_t error = cudaLaunchKernelExC(&native, kernel, const_cast<void**>(arguments));
  return error == cudaSuccess ? Status{} : status_of(error, "launch a kernel");
}

}  // namespace tcgen05::detail
