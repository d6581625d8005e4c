// Calls that only steer caches, pools or a profiler, none of which the simulator has.

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::require;

namespace {

cudaMemPool_t default_pool() {
  static char identity = 0;
  return reinterpret_cast<cudaMemPool_t>(&identity);
}

}  // namespace

extern "C" {

cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }

cudaError_t cudaCtxResetPersistingL2Cache() { return cudaSuccess; }

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
  return Device::call([&](Device&) { require(preference <= cudaFuncCachePreferEqual); });
}

cudaError_t cudaStreamSetAttribute(cudaStream_t stream, cudaStreamAttrID /*attribute*/,
                                   const cudaStreamAttrValue* value) {
  return Device::call([&](Device& device) {
    device.streams().flags_of(stream);
    sim::given(value);
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int ordinal) {
  return Device::call([&](Device&) {
    require(ordinal == 0, cudaErrorInvalidDevice);
    sim::given(pool) = default_pool();
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*bytes*/) {
  return Device::call([&](Device&) { require(pool == default_pool()); });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/,
                                    void* value) {
  return Device::call([&](Device&) { require(pool == default_pool() && value != nullptr); });
}

}  // extern "C"
