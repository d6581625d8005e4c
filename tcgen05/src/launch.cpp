#include <algorithm>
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
    const std::size_t limit = std::max(config.shared_bytes, config.most_shared_bytes);
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(limit));
    if (error != cudaSuccess) {
      return status_of(error, "launch a kernel with " + std::to_string(limit) +
                                  " bytes of dynamic shared memory");
    }
  }

  constexpr unsigned kPortableCluster = 8;
  if (config.cluster.x * config.cluster.y * config.cluster.z > kPortableCluster) {
    const cudaError_t error =
        cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
    if (error != cudaSuccess) return status_of(error, "launch a cluster of more than 8 CTAs");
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
