#include "sim/runtime/properties.hpp"

#include <fmt/core.h>

#include "sim/machine/launch.hpp"

namespace sim {

cudaDeviceProp properties_of(const Options& options) {
  cudaDeviceProp gpu{};
  fmt::format_to_n(gpu.name, sizeof gpu.name - 1, "tcgen05-sim sm_{}a", options.arch);
  gpu.major = options.arch / 10;
  gpu.minor = options.arch % 10;
  gpu.multiProcessorCount = options.sms;
  gpu.totalGlobalMem = size_t{options.arch == 90 ? 141U : 180U} << 30;  // An H200, or a B200.
  gpu.totalConstMem = size_t{64} << 10;
  gpu.l2CacheSize = (options.arch == 90 ? 50 : 126) << 20;
  gpu.sharedMemPerBlock = size_t{48} << 10;
  gpu.sharedMemPerBlockOptin = kMaxSharedBytes;
  gpu.reservedSharedMemPerBlock = kReservedSharedBytes;
  gpu.sharedMemPerMultiprocessor = kMaxSharedBytes + kReservedSharedBytes;
  gpu.memoryBusWidth = options.arch == 90 ? 5120 : 8192;
  gpu.memoryPoolsSupported = 1;
  gpu.regsPerBlock = gpu.regsPerMultiprocessor = 65536;
  gpu.warpSize = kWarpLanes;
  gpu.maxThreadsPerBlock = gpu.maxThreadsDim[0] = gpu.maxThreadsDim[1] = 1024;
  gpu.maxThreadsDim[2] = 64;
  gpu.maxThreadsPerMultiProcessor = options.arch == 110 ? 1536 : 2048;
  gpu.maxBlocksPerMultiProcessor = options.arch == 110 ? 24 : 32;
  gpu.maxGridSize[0] = INT32_MAX;
  gpu.maxGridSize[1] = gpu.maxGridSize[2] = 65535;
  gpu.hostRegisterSupported = gpu.cooperativeLaunch = gpu.concurrentManagedAccess = 1;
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
    case cudaDevAttrMaxBlockDimX: return gpu.maxThreadsDim[0];
    case cudaDevAttrMaxBlockDimY: return gpu.maxThreadsDim[1];
    case cudaDevAttrMaxBlockDimZ: return gpu.maxThreadsDim[2];
    case cudaDevAttrTotalConstantMemory: return gpu.totalConstMem;
    case cudaDevAttrManagedMemory:
    case cudaDevAttrConcurrentManagedAccess: return gpu.managedMemory;
    case cudaDevAttrHostRegisterSupported: return gpu.hostRegisterSupported;
    case cudaDevAttrCanMapHostMemory: return gpu.canMapHostMemory;
    case cudaDevAttrGlobalMemoryBusWidth: return gpu.memoryBusWidth;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return 1'000'000;  // A round number: nothing here is timed.
    case cudaDevAttrMemoryPoolsSupported: return gpu.memoryPoolsSupported;
    case cudaDevAttrIntegrated:
    case cudaDevAttrComputeMode:
    case cudaDevAttrEccEnabled:
    case cudaDevAttrKernelExecTimeout:
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrPciBusId:
    case cudaDevAttrPciDeviceId:
    case cudaDevAttrPciDomainId: return 0;
    default:
      throw Unsupported(
          fmt::format("device attribute {} is not modelled", static_cast<int>(attribute)));
  }
}

}  // namespace sim
