#pragma once

#include <cuda.h>

#include "sim/runtime/device.hpp"

// The driver API forwards to the runtime API here, and the two share their handles.
namespace sim {

/// Serves a driver call with a runtime call, and leaves no trace of it in cudaGetLastError.
template <class... Parameters>
CUresult forward(cudaError_t (*function)(Parameters...),
                 std::type_identity_t<Parameters>... arguments) {
  const cudaError_t earlier = Device::last_error();
  const cudaError_t error = function(arguments...);
  Device::last_error() = earlier;
  if (error == cudaErrorInvalidDeviceFunction) return CUDA_ERROR_INVALID_HANDLE;
  if (error == cudaErrorInvalidPitchValue) return CUDA_ERROR_INVALID_VALUE;
  return static_cast<CUresult>(error);
}

inline CUresult driver_call(const std::function<void(Device&)>& body) {
  return forward(Device::call, body);
}

cudaError_t launch(const cudaLaunchConfig_t* config, const void* function, LaunchStyle style,
                   void** arguments);

/// Within a call's body, passes on the failure of another call.
inline void must_succeed(cudaError_t error) { require(error == cudaSuccess, error); }

inline void* pointer_to(CUdeviceptr address) { return GlobalMemory::storage(address); }
inline void** as_pointer(CUdeviceptr* address) { return reinterpret_cast<void**>(address); }

}  // namespace sim
