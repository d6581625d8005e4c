// The driver API's modules, libraries and launches. A module is a library, and a function is a
// kernel.

#include "sim/runtime/api/driver.hpp"

using sim::Device;
using sim::driver_call;
using sim::forward;
using sim::given;
using sim::require;

namespace {

CUlibrary as_library(CUmodule module) { return reinterpret_cast<CUlibrary>(module); }
CUfunction as_function(CUkernel kernel) { return reinterpret_cast<CUfunction>(kernel); }

// The two APIs number and lay out launch attributes alike.
cudaLaunchConfig_t as_runtime(const CUlaunchConfig& config) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  return {.gridDim = {config.gridDimX, config.gridDimY, config.gridDimZ},
          .blockDim = {config.blockDimX, config.blockDimY, config.blockDimZ},
          .dynamicSmemBytes = config.sharedMemBytes,
          .stream = config.hStream,
          .attrs = reinterpret_cast<cudaLaunchAttribute*>(config.attrs),
          .numAttrs = config.numAttrs};
}

// Points at each argument in the one buffer that `extra` describes.
std::vector<void*> unpack_arguments(const sim::Program& program, void** extra) {
  std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<std::byte*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = given(static_cast<size_t*>(extra[1]));
  }
  require(size >= program.parameter_bytes, "the buffer is smaller than the kernel's parameters");
  std::vector<void*> arguments;
  arguments.reserve(program.parameters.size());
  for (const auto& parameter : program.parameters)
    arguments.push_back(&given(buffer) + parameter.offset);
  return arguments;
}

size_t attribute_of(const cudaFuncAttributes& all, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return all.maxThreadsPerBlock;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return all.sharedSizeBytes;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES: return all.constSizeBytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return all.localSizeBytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return all.numRegs;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION: return all.ptxVersion;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return all.binaryVersion;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return all.maxDynamicSharedSizeBytes;
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT: return all.preferredShmemCarveout;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return all.requiredClusterWidth;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return all.requiredClusterHeight;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return all.requiredClusterDepth;
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return all.nonPortableClusterSizeAllowed;
    default:
      // As a driver of this version answers. Triton asks for a later attribute, and does without.
      require(attribute < CU_FUNC_ATTRIBUTE_MAX);
      throw sim::Unsupported("function attribute " + std::to_string(attribute) +
                             " is not modelled");
  }
}

}  // namespace

extern "C" {

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* /*jit_options*/,
                           void** /*jit_values*/, unsigned /*jit_count*/,
                           CUlibraryOption* /*options*/, void** /*values*/, unsigned /*count*/) {
  return forward(cudaLibraryLoadData, library, code, nullptr, nullptr, 0, nullptr, nullptr, 0);
}
CUresult cuLibraryLoadFromFile(CUlibrary* library, const char* path, CUjit_option* /*jit_options*/,
                               void** /*jit_values*/, unsigned /*jit_count*/,
                               CUlibraryOption* /*options*/, void** /*values*/,
                               unsigned /*count*/) {
  return forward(cudaLibraryLoadFromFile, library, path, nullptr, nullptr, 0, nullptr, nullptr, 0);
}
CUresult cuLibraryUnload(CUlibrary library) { return forward(cudaLibraryUnload, library); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  return forward(cudaLibraryGetKernel, kernel, library, name);
}
CUresult cuLibraryGetKernelCount(unsigned* count, CUlibrary library) {
  return forward(cudaLibraryGetKernelCount, count, library);
}
CUresult cuLibraryEnumerateKernels(CUkernel* kernels, unsigned room, CUlibrary library) {
  return forward(cudaLibraryEnumerateKernels, kernels, room, library);
}
CUresult cuLibraryGetGlobal(CUdeviceptr* address, size_t* bytes, CUlibrary library,
                            const char* name) {
  return forward(cudaLibraryGetGlobal, sim::as_pointer(address), bytes, library, name);
}
CUresult cuLibraryGetModule(CUmodule* module, CUlibrary library) {
  return driver_call([&](Device& device) {
    given(module) = reinterpret_cast<CUmodule>(&device.registry().image(library));
  });
}

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return cuLibraryLoadFromFile(reinterpret_cast<CUlibrary*>(module), path, nullptr, nullptr, 0,
                               nullptr, nullptr, 0);
}
CUresult cuModuleLoadData(CUmodule* module, const void* code) {
  return cuLibraryLoadData(reinterpret_cast<CUlibrary*>(module), code, nullptr, nullptr, 0, nullptr,
                           nullptr, 0);
}
CUresult cuModuleLoadFatBinary(CUmodule* module, const void* code) {
  return cuModuleLoadData(module, code);
}

// Nothing is compiled, so the logs that a caller asks for are empty.
CUresult cuModuleLoadDataEx(CUmodule* module, const void* code, unsigned count,
                            CUjit_option* options, void** values) {
  if (count > 0 && (options == nullptr || values == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  for (unsigned i = 0; i < count; ++i) {
    if (options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER)
      sim::offer(static_cast<char*>(values[i]), '\0');
    if (options[i] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
        options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      values[i] = nullptr;
  }
  return cuModuleLoadData(module, code);
}

CUresult cuModuleUnload(CUmodule module) { return cuLibraryUnload(as_library(module)); }
CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  return cuLibraryGetKernel(reinterpret_cast<CUkernel*>(function), as_library(module), name);
}
CUresult cuModuleGetFunctionCount(unsigned* count, CUmodule module) {
  return cuLibraryGetKernelCount(count, as_library(module));
}
CUresult cuModuleEnumerateFunctions(CUfunction* functions, unsigned room, CUmodule module) {
  return cuLibraryEnumerateKernels(reinterpret_cast<CUkernel*>(functions), room,
                                   as_library(module));
}
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
  return cuLibraryGetGlobal(address, bytes, as_library(module), name);
}

CUresult cuFuncLoad(CUfunction function) {
  return driver_call([&](Device& device) { device.kernel(function).program(); });
}
CUresult cuFuncGetName(const char** name, CUfunction function) {
  return forward(cudaFuncGetName, name, function);
}
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* bytes) {
  return forward(cudaFuncGetParamInfo, function, index, offset, bytes);
}
CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache preference) {
  return forward(cudaFuncSetCacheConfig, function, static_cast<cudaFuncCache>(preference));
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return forward(cudaFuncSetAttribute, function, static_cast<cudaFuncAttribute>(attribute), value);
}
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  cudaFuncAttributes all{};
  if (const CUresult error = forward(cudaFuncGetAttributes, &all, function)) return error;
  return driver_call(
      [&](Device&) { given(value) = static_cast<int>(attribute_of(all, attribute)); });
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  return forward(cudaGetFuncBySymbol, function, kernel);
}
CUresult cuKernelGetName(const char** name, CUkernel kernel) {
  return cuFuncGetName(name, as_function(kernel));
}
CUresult cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* bytes) {
  return cuFuncGetParamInfo(as_function(kernel), index, offset, bytes);
}
CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice /*device*/) {
  return cuFuncSetAttribute(as_function(kernel), attribute, value);
}
CUresult cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel,
                              CUdevice /*device*/) {
  return cuFuncGetAttribute(value, attribute, as_function(kernel));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  return forward(cudaOccupancyMaxActiveBlocksPerMultiprocessor, blocks, function, threads,
                 shared_bytes);
}

CUresult cuOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, CUfunction function, int blocks,
                                                 int threads) {
  return forward(cudaOccupancyAvailableDynamicSMemPerBlock, bytes, function, blocks, threads);
}

CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction function,
                                      const CUlaunchConfig* config) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const cudaLaunchConfig_t converted = as_runtime(*config);
  return forward(cudaOccupancyMaxActiveClusters, clusters, function, &converted);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  cudaLaunchConfig_t converted{};
  std::vector<void*> unpacked;
  const CUresult error = driver_call([&](Device& device) {
    converted = as_runtime(given(config));
    if (extra == nullptr) return;
    require(arguments == nullptr, "the arguments are given in both ways");
    unpacked = unpack_arguments(device.kernel(function).program(), extra);
    arguments = unpacked.data();
  });
  return error != CUDA_SUCCESS
             ? error
             : forward(sim::launch, &converted, function, sim::LaunchStyle::driver_call, arguments);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void** arguments, void** extra) {
  const CUlaunchConfig config{grid_x,  grid_y,       grid_z, block_x, block_y,
                              block_z, shared_bytes, stream, nullptr, 0};
  return cuLaunchKernelEx(&config, function, arguments, extra);
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void** arguments) {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  const CUlaunchConfig config{grid_x,  grid_y,       grid_z, block_x,      block_y,
                              block_z, shared_bytes, stream, &cooperative, 1};
  return cuLaunchKernelEx(&config, function, arguments, nullptr);
}

}  // extern "C"
