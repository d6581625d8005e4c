// What the device says about itself, and error reporting.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::require;

namespace {

cudaDeviceProp properties_of(const sim::Options& options) {
  cudaDeviceProp gpu{};
  fmt::format_to_n(gpu.name, sizeof gpu.name - 1, "tcgen05-sim sm_{}a", options.arch);
  gpu.major = options.arch / 10;
  gpu.minor = options.arch % 10;
  gpu.multiProcessorCount = options.sms;
  gpu.totalGlobalMem = size_t{80} << 30;
  gpu.totalConstMem = size_t{64} << 10;
  gpu.l2CacheSize = (options.arch == 90 ? 50 : 126) << 20;
  gpu.sharedMemPerBlock = size_t{48} << 10;
  gpu.sharedMemPerBlockOptin = sim::kMaxSharedBytes;
  gpu.reservedSharedMemPerBlock = sim::kReservedSharedBytes;
  gpu.sharedMemPerMultiprocessor = sim::kMaxSharedBytes + sim::kReservedSharedBytes;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
  gpu.warpSize = sim::kWarpLanes;
  gpu.maxThreadsPerBlock = gpu.maxThreadsDim[0] = gpu.maxThreadsDim[1] = 1024;
  gpu.maxThreadsDim[2] = 64;
  gpu.maxThreadsPerMultiProcessor = 2048;
  gpu.maxBlocksPerMultiProcessor = 32;
  gpu.maxGridSize[0] = INT32_MAX;
  gpu.maxGridSize[1] = gpu.maxGridSize[2] = 65535;
  gpu.unifiedAddressing = gpu.managedMemory = gpu.canMapHostMemory = gpu.clusterLaunch = 1;
  return gpu;
}

size_t attribute_of(const cudaDeviceProp& gpu, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return gpu.major;
    case cudaDevAttrComputeCapabilityMinor: return gpu.minor;
    case cudaDevAttrMultiProcessorCount: return gpu.multiProcessorCount;
    case cudaDevAttrL2CacheSize: return gpu.l2CacheSize;
    case cudaDevAttrMaxSharedMemoryPerBlock: return gpu.sharedMemPerBlock;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return gpu.sharedMemPerBlockOptin;
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return gpu.sharedMemPerMultiprocessor;
    case cudaDevAttrReservedSharedMemoryPerBlock: return gpu.reservedSharedMemPerBlock;
    case cudaDevAttrMaxRegistersPerBlock: return gpu.regsPerBlock;
    case cudaDevAttrMaxRegistersPerMultiprocessor: return gpu.regsPerMultiprocessor;
    case cudaDevAttrWarpSize: return gpu.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return gpu.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return gpu.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return gpu.maxBlocksPerMultiProcessor;
    case cudaDevAttrMaxGridDimX: return gpu.maxGridSize[0];
    case cudaDevAttrMaxGridDimY: return gpu.maxGridSize[1];
    case cudaDevAttrMaxGridDimZ: return gpu.maxGridSize[2];
    case cudaDevAttrUnifiedAddressing: return gpu.unifiedAddressing;
    case cudaDevAttrClusterLaunch: return gpu.clusterLaunch;
    case cudaDevAttrCooperativeLaunch: return gpu.cooperativeLaunch;
    default:
      throw sim::Unsupported(
          fmt::format("device attribute {} is not modelled", static_cast<int>(attribute)));
  }
}

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t code) {
#define SIM_ERROR(name, description) \
  {                                  \
    name, #name, description         \
  }
  static constexpr ErrorText kTexts[] = {
      SIM_ERROR(cudaSuccess, "no error"),
      SIM_ERROR(cudaErrorInvalidValue, "invalid argument"),
      SIM_ERROR(cudaErrorMemoryAllocation, "out of memory"),
      SIM_ERROR(cudaErrorInvalidPitchValue, "invalid pitch"),
      SIM_ERROR(cudaErrorInvalidSymbol, "invalid device symbol"),
      SIM_ERROR(cudaErrorSymbolNotFound, "named symbol not found"),
      SIM_ERROR(cudaErrorMissingConfiguration, "a launch has no configuration"),
      SIM_ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
      SIM_ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
      SIM_ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
      SIM_ERROR(cudaErrorInvalidClusterSize, "invalid cluster size"),
      SIM_ERROR(cudaErrorIllegalAddress, "a kernel made an illegal memory access"),
      SIM_ERROR(cudaErrorMisalignedAddress, "a kernel used a misaligned address"),
      SIM_ERROR(cudaErrorAssert, "a device-side assertion failed"),
      SIM_ERROR(cudaErrorLaunchTimeout, "a kernel hung"),
      SIM_ERROR(cudaErrorLaunchFailure, "a kernel failed"),
      SIM_ERROR(cudaErrorNotSupported, "the simulator does not support the operation"),
  };
#undef SIM_ERROR
  const auto* found = std::ranges::find(kTexts, code, &ErrorText::code);
  return found != std::end(kTexts)
             ? *found
             : ErrorText{.code = code, .name = "cudaErrorUnknown", .description = "unknown error"};
}

template <class T>
cudaError_t answer(T* result, T value) {
  return Device::call([&](Device&) {
    require(result != nullptr);
    *result = value;
  });
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* ordinal) { return answer(ordinal, 0); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }

cudaError_t cudaSetDevice(int ordinal) {
  return Device::call([&](Device&) { require(ordinal == 0, cudaErrorInvalidDevice); });
}

cudaError_t cudaDeviceReset() {
  Device::last_error() = cudaSuccess;
  return Device::call([](Device& device) { device.reset(); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  return Device::call([&](Device& device) {
    require(ordinal == 0, cudaErrorInvalidDevice);
    *properties = properties_of(device.options());
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  return Device::call([&](Device& device) {
    require(ordinal == 0, cudaErrorInvalidDevice);
    *value = static_cast<int>(attribute_of(properties_of(device.options()), attribute));
  });
}

cudaError_t cudaGetLastError() { return std::exchange(Device::last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return Device::last_error(); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

}  // extern "C"
