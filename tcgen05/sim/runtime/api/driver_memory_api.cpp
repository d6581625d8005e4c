// The driver API's memory.

#include "sim/runtime/api/driver.hpp"
#include "sim/runtime/transfers.hpp"

using sim::as_pointer;
using sim::Device;
using sim::forward;
using sim::given;
using sim::pointer_to;

namespace {

template <class T>
CUresult fill(CUdeviceptr to, T value, size_t count, CUstream stream,
              sim::Blocking blocking = sim::Blocking::no) {
  return forward(Device::work, [&](Device& device) {
    sim::require(count <= SIZE_MAX / sizeof value);
    sim::enqueue_fill(device, stream, sim::Rows::one(pointer_to(to), count * sizeof value), value,
                      sizeof value, blocking);
  });
}

}  // namespace

extern "C" {

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return bytes == 0 ? CUDA_ERROR_INVALID_VALUE : forward(cudaMalloc, as_pointer(address), bytes);
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return forward(cudaMallocAsync, as_pointer(address), bytes, stream);
}
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned flags) {
  return forward(cudaMallocManaged, as_pointer(address), bytes, flags);
}
CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return forward(cudaMallocHost, pointer, bytes);
}
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags) {
  return forward(cudaHostAlloc, pointer, bytes, flags);
}
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned flags) {
  return forward(cudaHostGetDevicePointer, as_pointer(address), pointer, flags);
}
CUresult cuMemFree(CUdeviceptr address) { return forward(cudaFree, pointer_to(address)); }
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return forward(cudaFreeAsync, pointer_to(address), stream);
}
CUresult cuMemFreeHost(void* pointer) { return forward(cudaFreeHost, pointer); }
CUresult cuMemGetInfo(size_t* free, size_t* total) { return forward(cudaMemGetInfo, free, total); }

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  return sim::driver_call([&](Device& device) {
    const auto* allocation = device.memory().find(address, 1);
    if (allocation == nullptr) throw sim::ApiError{.code = cudaErrorSymbolNotFound};
    sim::offer(base, allocation->begin);
    sim::offer(bytes, allocation->size);
  });
}

CUresult cuPointerGetAttribute(void* result, CUpointer_attribute attribute, CUdeviceptr address) {
  return sim::driver_call([&](Device& device) {
    using Kind = sim::GlobalMemory::Kind;
    const auto* allocation = device.memory().find(address, 1);
    if (allocation == nullptr) throw sim::ApiError{.reason = "the address lies in no allocation"};
    const auto store = [&]<class T>(T value) { given(static_cast<T*>(result)) = value; };
    switch (attribute) {
      case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return store(address);
      case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return store(0);
      case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return store(allocation->begin);
      case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return store(allocation->size);
      case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        return store(allocation->kind == Kind::managed ? 1U : 0U);
      case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        return store(allocation->is_host_visible() && allocation->kind != Kind::managed
                         ? CU_MEMORYTYPE_HOST
                         : CU_MEMORYTYPE_DEVICE);
      default:
        throw sim::Unsupported("pointer attribute " + std::to_string(attribute) +
                               " is not modelled");
    }
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return forward(cudaMemcpy, pointer_to(to), pointer_to(from), bytes, cudaMemcpyDefault);
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return forward(cudaMemcpy, pointer_to(to), from, bytes, cudaMemcpyHostToDevice);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return forward(cudaMemcpy, to, pointer_to(from), bytes, cudaMemcpyDeviceToHost);
}
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return forward(cudaMemcpy, pointer_to(to), pointer_to(from), bytes, cudaMemcpyDeviceToDevice);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return forward(cudaMemcpyAsync, pointer_to(to), pointer_to(from), bytes, cudaMemcpyDefault,
                 stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return forward(cudaMemcpyAsync, pointer_to(to), from, bytes, cudaMemcpyHostToDevice, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return forward(cudaMemcpyAsync, to, pointer_to(from), bytes, cudaMemcpyDeviceToHost, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return forward(cudaMemcpyAsync, pointer_to(to), pointer_to(from), bytes, cudaMemcpyDeviceToDevice,
                 stream);
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) {
  return fill(to, value, count, nullptr, sim::Blocking::yes);
}
CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill(to, value, count, nullptr, sim::Blocking::yes);
}
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill(to, value, count, nullptr, sim::Blocking::yes);
}
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(to, value, count, stream);
}

}  // extern "C"
