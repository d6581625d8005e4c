// Launching kernels, and what can be asked and set about them.

#include <algorithm>
#include <ranges>
#include <vector>

#include "sim/runtime/api/driver.hpp"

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
    } else if (attribute.id == cudaLaunchAttributeCooperative) {
      shape.is_cooperative = attribute.val.cooperative != 0;
    } else if (attribute.id == cudaLaunchAttributeProgrammaticEvent ||
               attribute.id == cudaLaunchAttributeLaunchCompletionEvent) {
      throw sim::Unsupported("a launch that records an event itself is not modelled");
    }
  }
  return shape;
}

cudaError_t launch(const void* function, sim::LaunchStyle style, dim3 grid, dim3 block,
                   void** arguments, size_t shared_bytes, cudaStream_t stream,
                   bool is_cooperative = false) {
  cudaLaunchAttribute cooperative{};
  cooperative.id = cudaLaunchAttributeCooperative;
  cooperative.val.cooperative = is_cooperative ? 1 : 0;
  const cudaLaunchConfig_t config{.gridDim = grid,
                                  .blockDim = block,
                                  .dynamicSmemBytes = shared_bytes,
                                  .stream = stream,
                                  .attrs = &cooperative,
                                  .numAttrs = 1};
  return sim::launch(&config, function, style, arguments);
}

}  // namespace

cudaError_t sim::launch(const cudaLaunchConfig_t* config, const void* function, LaunchStyle style,
                        void** arguments) {
  return Device::work([&](Device& device) {
    const LaunchShape shape = shape_of(given(config));
    device.launch(function, style, shape, arguments, config->stream);
  });
}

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
  return sim::launch(config, function, sim::LaunchStyle::runtime_call, arguments);
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return launch(function, sim::LaunchStyle::runtime_call, grid, block, arguments, shared_bytes,
                stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block,
                                        void** arguments, size_t shared_bytes,
                                        cudaStream_t stream) {
  return launch(function, sim::LaunchStyle::runtime_call, grid, block, arguments, shared_bytes,
                stream, true);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t handle, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return launch(handle, sim::LaunchStyle::chevrons, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return Device::call(
      [&](Device& device) { device.kernel(function).set_attribute(attribute, value); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return Device::call(
      [&](Device& device) { given(attributes) = device.kernel(function).attributes(); });
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute,
                                            int value, int /*ordinal*/) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}

cudaError_t cudaFuncSetCacheConfig(const void* function, cudaFuncCache /*preference*/) {
  return Device::call([&](Device& device) { device.kernel(function); });
}

cudaError_t cudaFuncGetName(const char** name, const void* function) {
  return Device::call(
      [&](Device& device) { given(name) = device.kernel(function).name().c_str(); });
}

cudaError_t cudaFuncGetParamInfo(const void* function, size_t index, size_t* offset,
                                 size_t* bytes) {
  return Device::call([&](Device& device) {
    const auto& parameters = device.kernel(function).program().parameters;
    require(index < parameters.size());
    given(offset) = parameters[index].offset;
    sim::offer(bytes, parameters[index].bytes);
  });
}

cudaError_t cudaFuncGetParamCount(const void* function, size_t* count) {
  return Device::call(
      [&](Device& device) { given(count) = device.kernel(function).program().parameters.size(); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* function,
                                                                   int threads, size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return Device::call([&](Device& device) {
    require(threads > 0);
    given(blocks) = device.kernel(function).ctas_per_sm(threads, shared_bytes);
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function,
                                                          int threads, size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, function, threads,
                                                                shared_bytes, 0);
}

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* function,
                                                      int blocks, int threads) {
  return Device::call([&](Device& device) {
    require(blocks > 0 && threads > 0);
    sim::Kernel& kernel = device.kernel(function);
    const auto sizes = std::views::iota(1, kernel.attributes().maxDynamicSharedSizeBytes + 1);
    const auto fits = [&](int size) { return kernel.ctas_per_sm(threads, size) >= blocks; };
    given(bytes) = std::ranges::partition_point(sizes, fits) - sizes.begin();
  });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* function,
                                           const cudaLaunchConfig_t* config) {
  return Device::call([&](Device& device) {
    sim::Kernel& kernel = device.kernel(function);
    given(clusters) = static_cast<int>(kernel.resident_clusters(shape_of(given(config))));
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                 const cudaLaunchConfig_t* /*config*/) {
  return Device::call(
      [&](Device& device) { given(size) = device.kernel(function).max_cluster_size(); });
}

}  // extern "C"
