// The names of errors, and the log of their reasons.

#include <algorithm>
#include <utility>

#include "sim/runtime/api/driver.hpp"
#include "sim/runtime/error_text.hpp"

using sim::Device;
using sim::given;

namespace {

cudaError_t fetch_last_error() {
  const cudaError_t error = Device::last_error();
  if (error != cudaSuccess)
    Device::call([](Device& device) { device.refused_launches().on_fetch(); });
  return error;
}

const sim::ErrorText& look_up(int code) {
  const sim::ErrorText& text = sim::text_of(code);
  Device::call([&](Device& device) { device.refused_launches().on_lookup(text.code); });
  return text;
}

}  // namespace

extern "C" {

cudaError_t cudaPeekAtLastError() { return fetch_last_error(); }
cudaError_t cudaGetLastError() {
  fetch_last_error();
  return std::exchange(Device::last_error(), cudaSuccess);
}

const char* cudaGetErrorName(cudaError_t error) { return look_up(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return look_up(error).description; }

CUresult cuGetErrorName(CUresult error, const char** text) {
  return sim::forward(sim::answer<const char*>, text, look_up(error).driver_name);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return sim::forward(sim::answer<const char*>, text, look_up(error).description);
}

CUresult cuLogsRegisterCallback(CUlogsCallback callback, void* data, CUlogsCallbackHandle* handle) {
  return sim::driver_call([&](Device& device) {
    sim::require(callback != nullptr);
    sim::offer(handle, device.log().listeners().add({.callback = callback, .data = data}));
  });
}

CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle handle) {
  return sim::driver_call([&](Device& device) { device.log().listeners().remove(handle); });
}

CUresult cuLogsCurrent(CUlogIterator* iterator, unsigned /*flags*/) {
  return sim::driver_call([&](Device& device) { given(iterator) = device.log().end(); });
}

// Gives the newest lines that fit.
CUresult cuLogsDumpToMemory(CUlogIterator* iterator, char* buffer, size_t* size,
                            unsigned /*flags*/) {
  return sim::driver_call([&](Device& device) {
    sim::require(given(size) > 0);
    std::string text = device.log().since(iterator == nullptr ? 0 : *iterator);
    while (text.size() >= *size) text.erase(0, text.find('\n') + 1);
    std::copy_n(text.c_str(), text.size() + 1, &given(buffer));
    *size = text.size();
    sim::offer(iterator, device.log().end());
  });
}

cudaError_t cudaLogsRegisterCallback(cudaLogsCallback_t callback, void* data,
                                     cudaLogsCallbackHandle* handle) {
  return static_cast<cudaError_t>(
      cuLogsRegisterCallback(reinterpret_cast<CUlogsCallback>(callback), data, handle));
}
cudaError_t cudaLogsUnregisterCallback(cudaLogsCallbackHandle handle) {
  return static_cast<cudaError_t>(cuLogsUnregisterCallback(handle));
}
cudaError_t cudaLogsCurrent(cudaLogIterator* iterator, unsigned flags) {
  return static_cast<cudaError_t>(cuLogsCurrent(iterator, flags));
}
cudaError_t cudaLogsDumpToMemory(cudaLogIterator* iterator, char* buffer, size_t* size,
                                 unsigned flags) {
  return static_cast<cudaError_t>(cuLogsDumpToMemory(iterator, buffer, size, flags));
}

}  // extern "C"
