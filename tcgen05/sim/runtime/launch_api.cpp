// Registration, which nvcc's generated code does, and launching.

#include <charconv>
#include <vector>

#include "sim/runtime/device.hpp"
#include "sim/runtime/export.hpp"

using sim::Device;
using sim::require;

namespace {

struct FatbinWrapper {
  int magic;
  int version;
  const void* fatbin;
};

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

thread_local std::vector<CallConfiguration> call_configurations;

sim::Extents extents(dim3 size) { return {size.x, size.y, size.z}; }

sim::Registration& kernel(Device& device, const void* function) {
  return device.find(function, cudaErrorInvalidDeviceFunction);
}

sim::LaunchShape shape_of(const cudaLaunchConfig_t& config) {
  sim::LaunchShape shape{.grid = extents(config.gridDim),
                         .block = extents(config.blockDim),
                         .dynamic_shared_bytes = config.dynamicSmemBytes};
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      shape.cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y,
                       attribute.val.clusterDim.z};
    } else if (attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0) {
      throw sim::Unsupported("cooperative launches are not modelled");
    }
  }
  return shape;
}

void add(void** handle, const void* host_address, const char* name) {
  Device::call([&](Device& device) {
    device.add(host_address, *reinterpret_cast<sim::Image*>(handle), name);
  });
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  sim::Image* image = nullptr;
  Device::call([&](Device& device) {
    image = &device.add_image(static_cast<const FatbinWrapper*>(wrapper)->fatbin);
  });
  return reinterpret_cast<void**>(image);
}

void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
void __cudaUnregisterFatBinary(void** /*handle*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }

// Both are called with further arguments, which say nothing that the PTX does not.
void __cudaRegisterFunction(void** handle, const char* host_function, char* /*device_function*/,
                            const char* name) {
  add(handle, host_function, name);
}
void __cudaRegisterVar(void** handle, char* host_variable, char* /*device_address*/,
                       const char* name) {
  add(handle, host_variable, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  call_configurations.push_back(
      {.grid = grid, .block = block, .shared_bytes = shared_bytes, .stream = stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  if (call_configurations.empty()) return cudaErrorMissingConfiguration;
  const CallConfiguration top = call_configurations.back();
  call_configurations.pop_back();
  *grid = top.grid;
  *block = top.block;
  *shared_bytes = top.shared_bytes;
  *stream = top.stream;
  return cudaSuccess;
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*jit_options*/, void** /*jit_values*/,
                                unsigned /*jit_count*/, cudaLibraryOption* /*options*/,
                                void** /*values*/, unsigned /*count*/) {
  return Device::call([&](Device& device) {
    require(library != nullptr && code != nullptr);
    *library = reinterpret_cast<cudaLibrary_t>(&device.load_image(code));
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* handle, cudaLibrary_t library, const char* name) {
  return Device::call([&](Device& device) {
    require(library != nullptr, cudaErrorInvalidResourceHandle);
    *handle = static_cast<cudaKernel_t>(
        const_cast<void*>(device.add_kernel(*reinterpret_cast<sim::Image*>(library), name)));
    require(*handle != nullptr, cudaErrorSymbolNotFound);
  });
}

// Images stay until the program ends, so that a stale handle cannot crash it.
cudaError_t cudaLibraryUnload(cudaLibrary_t /*library*/) { return cudaSuccess; }

// A kernel's handle is its host address, so either one can be launched.
cudaError_t cudaGetKernel(cudaKernel_t* handle, const void* function) {
  *handle = static_cast<cudaKernel_t>(const_cast<void*>(function));
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(cudaKernel_t* handle, const void* function) {
  return cudaGetKernel(handle, function);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return Device::work([&](Device& device) {
    device.launch(kernel(device, function), shape_of(*config), arguments);
  });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{.gridDim = grid,
                                  .blockDim = block,
                                  .dynamicSmemBytes = shared_bytes,
                                  .stream = stream,
                                  .attrs = nullptr,
                                  .numAttrs = 0};
  return cudaLaunchKernelExC(&config, function, arguments);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t handle, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return Device::call([&](Device& device) {
    sim::Registration& target = kernel(device, function);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      require(value >= 0 && device.program_of(target).static_shared_end + value <=
                                sim::kReservedSharedBytes + sim::kMaxSharedBytes);
      target.max_dynamic_shared_bytes = value;
    } else if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
      target.allows_large_clusters = value != 0;
    } else if (attribute != cudaFuncAttributePreferredSharedMemoryCarveout &&
               attribute != cudaFuncAttributeClusterSchedulingPolicyPreference) {
      throw sim::Unsupported("function attribute " + std::to_string(attribute) +
                             " is not modelled");
    }
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return Device::call([&](Device& device) {
    sim::Registration& target = kernel(device, function);
    const sim::Program& program = device.program_of(target);
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_end - sim::kReservedSharedBytes;
    attributes->localSizeBytes = program.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(sim::max_threads(program));
    attributes->maxDynamicSharedSizeBytes = device.dynamic_shared_limit(target);
    const std::string_view version =
        program.module->target.substr(program.module->target.find('_') + 1);
    std::from_chars(version.begin(), version.end(), attributes->ptxVersion);
    attributes->binaryVersion = device.options().arch;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return Device::call([&](Device& device) {
    sim::Registration& target = kernel(device, function);
    const bool fits = std::cmp_less_equal(threads, sim::max_threads(device.program_of(target))) &&
                      std::cmp_less_equal(shared_bytes, device.dynamic_shared_limit(target));
    *blocks = fits ? 1 : 0;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                shared_bytes, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
  return Device::call([&](Device& device) {
    const auto required = device.program_of(kernel(device, function)).entry->required_cluster;
    const std::uint64_t size =
        sim::volume(shape_of(*config).cluster.value_or(required.value_or(sim::Extents{1, 1, 1})));
    require(size > 0, cudaErrorInvalidClusterSize);
    *clusters = std::max(1, static_cast<int>(device.options().sms / size));
  });
}

SIM_PER_THREAD_ALIAS(cudaLaunchKernel, _ptsz)
SIM_PER_THREAD_ALIAS(cudaLaunchKernelExC, _ptsz)
SIM_PER_THREAD_ALIAS(__cudaLaunchKernel, _ptsz)

}  // extern "C"
