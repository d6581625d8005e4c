// What the device says about itself.

#include "sim/runtime/device.hpp"
#include "sim/runtime/properties.hpp"

using sim::answer;
using sim::Device;
using sim::given;
using sim::properties_of;
using sim::require;

namespace {

size_t& limit_of(Device& device, cudaLimit limit) {
  require(limit < device.limits().size(), cudaErrorUnsupportedLimit);
  return device.limits()[limit];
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
    given(properties) = properties_of(device.options());
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int ordinal) {
  return Device::call([&](Device& device) {
    require(ordinal == 0, cudaErrorInvalidDevice);
    given(value) = static_cast<int>(sim::attribute_of(properties_of(device.options()), attribute));
  });
}

cudaError_t cudaSetDeviceFlags(unsigned /*flags*/) { return cudaSuccess; }
cudaError_t cudaInitDevice(int ordinal, unsigned /*device_flags*/, unsigned /*flags*/) {
  return cudaSetDevice(ordinal);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Device::call([&](Device& device) {
    given(total) = properties_of(device.options()).totalGlobalMem;
    given(free) = *total - device.memory().device_bytes();
  });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return Device::call([&](Device& device) { limit_of(device, limit) = value; });
}
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return Device::call([&](Device& device) { given(value) = limit_of(device, limit); });
}

}  // extern "C"
