// Launching kernels, and what can be asked and set about them.

#include <fmt/core.h>

#include <charconv>
#include <vector>

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::given;
using sim::require;

namespace {

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

thread_local std::vector<CallConfiguration> call_configurations;

sim::Extents extents(dim3 size) { return {size.x, size.y, size.z}; }

sim::LaunchShape shape_of(const cudaLaunchConfig_t& config) {
  sim::LaunchShape shape{.grid = extents(config.gridDim),
                         .block = extents(config.blockDim),
                         .dynamic_shared_bytes = config.dynamicSmemBytes};
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == cudaLaunchAttributeClusterDimension) {
      shape.cluster = {attribute.val.clusterDim.x, attribute.val.clusterDim.y,
                       attribute.val.clusterDim.z};
    } else if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization) {
      shape.may_overlap_previous = attribute.val.programmaticStreamSerializationAllowed != 0;
    } else if (attribute.id == cudaLaunchAttributeCooperative && attribute.val.cooperative != 0) {
      throw sim::Unsupported("cooperative launches are not modelled");
    }
  }
  return shape;
}

}  // namespace

extern "C" {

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

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  return Device::work([&](Device& device) {
    device.launch(device.kernel(function), shape_of(given(config)), arguments, config->stream);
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
    sim::Registration& target = device.kernel(function);
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
      const auto room = sim::kReservedSharedBytes + sim::kMaxSharedBytes -
                        device.program_of(target).static_shared_end;
      require(value >= 0 && std::cmp_less_equal(value, room),
              fmt::format("the kernel has room for {} bytes of dynamic shared memory", room));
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
    sim::Registration& target = device.kernel(function);
    const sim::Program& program = device.program_of(target);
    given(attributes) = {};
    attributes->sharedSizeBytes = program.static_shared_end - sim::kReservedSharedBytes;
    attributes->localSizeBytes = program.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(sim::max_threads(program));
    attributes->maxDynamicSharedSizeBytes = device.dynamic_shared_limit(target);
    const std::string_view version =
        program.module->target.substr(program.module->target.find('_') + 1);
    std::from_chars(version.begin(), version.end(), attributes->ptxVersion);
    attributes->binaryVersion = device.options().arch;
    attributes->nonPortableClusterSizeAllowed = target.allows_large_clusters ? 1 : 0;
    if (const auto& cluster = program.entry->required_cluster) {
      attributes->requiredClusterWidth = static_cast<int>((*cluster)[0]);
      attributes->requiredClusterHeight = static_cast<int>((*cluster)[1]);
      attributes->requiredClusterDepth = static_cast<int>((*cluster)[2]);
    }
  });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int /*ordinal*/) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache /*preference*/) {
  return Device::call([&](Device& device) { device.kernel(function); });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return Device::call([&](Device& device) { given(name) = device.kernel(function).name.c_str(); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                 size_t* bytes) {
  return Device::call([&](Device& device) {
    const auto& parameters = device.program_of(device.kernel(function)).parameters;
    require(index < parameters.size());
    given(offset) = parameters[index].offset;
    sim::offer(bytes, parameters[index].bytes);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return Device::call([&](Device& device) {
    sim::Registration& target = device.kernel(function);
    const bool fits = std::cmp_less_equal(threads, sim::max_threads(device.program_of(target))) &&
                      std::cmp_less_equal(shared_bytes, device.dynamic_shared_limit(target));
    given(blocks) = fits ? 1 : 0;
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
    const auto required = device.program_of(device.kernel(function)).entry->required_cluster;
    const std::uint64_t size = sim::volume(
        shape_of(given(config)).cluster.value_or(required.value_or(sim::Extents{1, 1, 1})));
    require(size > 0, cudaErrorInvalidClusterSize);
    given(clusters) = std::max(1, static_cast<int>(device.options().sms / size));
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                 const cudaLaunchConfig_t* /*config*/) {
  return Device::call(
      [&](Device& device) { given(size) = device.kernel(function).max_cluster_size(); });
}

}  // extern "C"
