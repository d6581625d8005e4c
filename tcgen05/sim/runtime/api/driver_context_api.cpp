// The driver API's devices, contexts and entry points. All contexts share the one device's memory.

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>

#include "sim/runtime/api/driver.hpp"
#include "sim/runtime/per_thread_stream.hpp"

using sim::answer;
using sim::Device;
using sim::driver_call;
using sim::forward;
using sim::given;
using sim::require;

namespace {

struct Contexts {
  sim::Handles<CUcontext, unsigned> flags;
  CUcontext primary = flags.add(0);
};

Contexts& contexts() {
  static auto* const all = new Contexts;  // Outlives the program's static destructors.
  return *all;
}

// The primary context starts out current, as it is once a thread has used the runtime.
std::vector<CUcontext>& context_stack() {
  thread_local std::vector<CUcontext> stack{contexts().primary};
  return stack;
}

cudaDeviceProp properties_of(CUdevice ordinal) {
  cudaDeviceProp properties{};
  sim::must_succeed(cudaGetDeviceProperties(&properties, ordinal));
  return properties;
}

// The newest form of a function that a program built for `version` knows.
void* find_entry_point(const std::string& name, int version, bool per_thread) {
  struct Revision {
    std::string_view symbol;
    int since;
  };
  // Older revisions than these date from before CUDA 12, or change no signature that is served.
  constexpr Revision kRevisions[] = {{"cuCtxCreate_v3", 11040},      {"cuCtxCreate_v4", 12050},
                                     {"cuCtxGetDevice_v2", 13000},   {"cuCtxSynchronize_v2", 13000},
                                     {"cuGetProcAddress_v2", 12000}, {"cuStreamGetCtx_v2", 12050}};
  if (!name.starts_with("cu") || name.starts_with("cuda")) return nullptr;
  for (const char* revision : {"_v4", "_v3", "_v2", ""}) {
    const std::string symbol = name + revision;
    const auto* known = std::ranges::find(kRevisions, symbol, &Revision::symbol);
    if (known != std::end(kRevisions) && version < known->since) continue;
    for (const std::string suffix : {"_ptsz", "_ptds", ""}) {
      void* function = dlsym(RTLD_DEFAULT, (symbol + suffix).c_str());
      if (function != nullptr && (per_thread || suffix.empty())) return function;
    }
  }
  return nullptr;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned flags) { return flags == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }
CUresult cuDriverGetVersion(int* version) { return forward(cudaDriverGetVersion, version); }
CUresult cuDeviceGetCount(int* count) { return forward(cudaGetDeviceCount, count); }

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal == 0 ? forward(cudaGetDevice, device) : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  return driver_call([&](Device&) {
    require(room > 0);
    std::snprintf(&given(name), room, "%s", properties_of(device).name);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return driver_call([&](Device&) { given(bytes) = properties_of(device).totalGlobalMem; });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return forward(cudaDeviceGetAttribute, value, static_cast<cudaDeviceAttr>(attribute), device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return device == 0 ? forward(answer<CUcontext>, context, contexts().primary)
                     : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return forward(cudaSetDevice, device); }
CUresult cuDevicePrimaryCtxReset(CUdevice /*device*/) { return forward(cudaDeviceReset); }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return driver_call([&](Device&) {
    require(device == 0, cudaErrorInvalidDevice);
    given(flags) = 0;
    given(active) = 1;
  });
}

CUresult cuCtxCreate(CUcontext* context, CUctxCreateParams* /*parameters*/, unsigned flags,
                     CUdevice device) {
  return driver_call([&](Device&) {
    require(device == 0, cudaErrorInvalidDevice);
    context_stack().push_back(given(context) = contexts().flags.add(flags));
  });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned flags, CUdevice device) {
  return cuCtxCreate(context, nullptr, flags, device);
}

CUresult cuCtxDestroy(CUcontext context) {
  return driver_call([&](Device& device) {
    require(context != contexts().primary, cudaErrorDeviceUninitialized);
    contexts().flags.remove(context);
    std::erase(context_stack(), context);
    device.reset();
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return driver_call([&](Device&) {
    contexts().flags.at(context);
    context_stack().push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack().empty()) return CUDA_ERROR_INVALID_CONTEXT;
  sim::offer(context, context_stack().back());
  context_stack().pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  cuCtxPopCurrent(nullptr);
  return context == nullptr ? CUDA_SUCCESS : cuCtxPushCurrent(context);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return forward(answer<CUcontext>, context,
                 context_stack().empty() ? nullptr : context_stack().back());
}

CUresult cuStreamGetCtx(CUstream /*stream*/, CUcontext* context) {
  return cuCtxGetCurrent(context);
}
CUresult cuCtxGetDevice(CUdevice* device) { return forward(cudaGetDevice, device); }
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext /*context*/) {
  return cuCtxGetDevice(device);
}
CUresult cuCtxSynchronize() { return forward(cudaDeviceSynchronize); }
CUresult cuCtxSynchronize_v2(CUcontext /*context*/) { return cuCtxSynchronize(); }

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return forward(cudaDeviceSetLimit, static_cast<cudaLimit>(limit), value);
}
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return forward(cudaDeviceGetLimit, value, static_cast<cudaLimit>(limit));
}

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult* status) {
  return driver_call([&](Device&) {
    given(function) = find_entry_point(
        &given(symbol), version,
        flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ||
            (flags == CU_GET_PROC_ADDRESS_DEFAULT && sim::default_stream_is_per_thread()));
    sim::offer(status, *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS
                                            : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function, unsigned version,
                                             unsigned long long flags,
                                             cudaDriverEntryPointQueryResult* status) {
  return static_cast<cudaError_t>(
      cuGetProcAddress(symbol, function, static_cast<int>(version), flags,
                       reinterpret_cast<CUdriverProcAddressQueryResult*>(status)));
}

cudaError_t cudaGetDriverEntryPoint(const char* symbol, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* status) {
  return cudaGetDriverEntryPointByVersion(symbol, function, CUDART_VERSION, flags, status);
}

}  // extern "C"
