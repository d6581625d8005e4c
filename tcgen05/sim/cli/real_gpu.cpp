#include "sim/cli/real_gpu.hpp"

#include <cuda.h>
#include <dlfcn.h>

namespace sim {

std::optional<int> real_gpu_arch() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return std::nullopt;
  const auto init = reinterpret_cast<decltype(&cuInit)>(dlsym(driver, "cuInit"));
  const auto attribute =
      reinterpret_cast<decltype(&cuDeviceGetAttribute)>(dlsym(driver, "cuDeviceGetAttribute"));
  int major = 0;
  int minor = 0;
  const bool found =
      init != nullptr && attribute != nullptr && init(0) == CUDA_SUCCESS &&
      attribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0) == CUDA_SUCCESS &&
      attribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0) == CUDA_SUCCESS;
  return found ? std::optional(10 * major + minor) : std::nullopt;
}

}  // namespace sim
