#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace support {

/// The device that a test or benchmark runs on.
struct Gpu {
  std::string name;
  int major = 0;  ///< Of its compute capability; 0 if there is no device.
  int minor = 0;
  int sms = 0;

  [[nodiscard]] bool is_simulated() const { return name.starts_with("tcgen05-sim"); }

  static Gpu current() {
    cudaDeviceProp properties{};
    if (cudaGetDeviceProperties(&properties, 0) != cudaSuccess) return {};
    return {.name = properties.name,
            .major = properties.major,
            .minor = properties.minor,
            .sms = properties.multiProcessorCount};
  }
};

/// The device's compute capability, such as 103. Throws if there is none, so that no test skips.
inline int sm_version() {
  const Gpu gpu = Gpu::current();
  if (gpu.major == 0) throw std::runtime_error("there is no GPU: run this under tcgen05-sim");
  return 10 * gpu.major + gpu.minor;
}

}  // namespace support
