#pragma once

#include <dlfcn.h>

#include <functional>
#include <string>

#include "sim/runtime/device.hpp"

// The simulator is preloaded, so its definition of a library's function is the one that a program
// calls. It replaces only what needs a GPU, and leaves the rest to NVIDIA's own library.
namespace sim {

/// NVIDIA's own definition of a function that the program links.
template <class Function>
Function* nvidia_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY);
  void* function = handle == nullptr ? nullptr : dlsym(handle, name);
  if (function == nullptr) throw Unsupported(std::string("cannot find ") + name + " in " + library);
  return reinterpret_cast<Function*>(function);
}

/// Runs the body of a library's call. Its failure leaves no trace in cudaGetLastError.
inline cudaError_t library_call(const std::function<void(Device&)>& body) {
  const cudaError_t earlier = Device::last_error();
  const cudaError_t error = Device::work(body);
  Device::last_error() = earlier;
  return error;
}

}  // namespace sim
