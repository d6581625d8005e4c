#include <cstring>

#include "sim/runtime/device.hpp"
#include "sim/runtime/export.hpp"

using sim::Device;
using sim::require;
using Kind = sim::GlobalMemory::Kind;

namespace {

cudaError_t allocate(void** pointer, size_t bytes, Kind kind) {
  return Device::work([&](Device& device) {
    require(pointer != nullptr);
    *pointer = bytes == 0 ? nullptr : device.memory().allocate(bytes, kind);
    require(bytes == 0 || *pointer != nullptr, cudaErrorMemoryAllocation);
  });
}

const sim::GlobalMemory::Allocation* find(Device& device, const void* pointer, size_t bytes) {
  return device.memory().find(reinterpret_cast<std::uint64_t>(pointer), bytes);
}

// Memory that the program calls the device's must be so, and no copy may run off an allocation.
void require_range(Device& device, const void* pointer, size_t bytes, bool on_device) {
  require(bytes == 0 ||
          (pointer != nullptr && (find(device, pointer, bytes) != nullptr ||
                                  (!on_device && find(device, pointer, 1) == nullptr))));
}

std::byte* symbol_bytes(Device& device, const void* symbol, size_t offset, size_t bytes) {
  const std::span<std::byte> storage =
      device.storage_of(device.find(symbol, cudaErrorInvalidSymbol));
  require(offset <= storage.size() && bytes <= storage.size() - offset);
  return storage.data() + offset;
}

void copy(Device& device, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  require_range(device, to, bytes,
                kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice);
  require_range(device, from, bytes,
                kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice);
  if (bytes > 0) std::memmove(to, from, bytes);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, Kind::device);
}
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t /*stream*/) {
  return cudaMalloc(pointer, bytes);
}
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) {
  return allocate(pointer, bytes, Kind::managed);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, Kind::host);
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaFree(void* pointer) {
  return Device::work(
      [&](Device& device) { require(pointer == nullptr || device.memory().release(pointer)); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) { return cudaFree(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return Device::work([&](Device& device) { copy(device, to, from, bytes, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return Device::work([&](Device& device) {
    require(width <= to_pitch && width <= from_pitch, cudaErrorInvalidPitchValue);
    for (size_t row = 0; row < height; ++row) {
      copy(device, static_cast<std::byte*>(to) + row * to_pitch,
           static_cast<const std::byte*>(from) + row * from_pitch, width, kind);
    }
  });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return Device::work([&](Device& device) {
    copy(device, symbol_bytes(device, symbol, offset, bytes), from, bytes, kind);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return Device::work([&](Device& device) {
    copy(device, to, symbol_bytes(device, symbol, offset, bytes), bytes, kind);
  });
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return Device::call([&](Device& device) { *pointer = symbol_bytes(device, symbol, 0, 0); });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return Device::work([&](Device& device) {
    require_range(device, to, bytes, true);
    if (bytes > 0) std::memset(to, value, bytes);
  });
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t /*stream*/) {
  return cudaMemset(to, value, bytes);
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return Device::call([&](Device& device) {
    require_range(device, on_host, 1, true);
    *on_device = on_host;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Device::call([&](Device& device) {
    *attributes = {};
    const auto* allocation = find(device, pointer, 1);
    if (allocation == nullptr) return;
    constexpr cudaMemoryType kTypes[] = {cudaMemoryTypeDevice, cudaMemoryTypeHost,
                                         cudaMemoryTypeManaged};
    attributes->type = kTypes[static_cast<int>(allocation->kind)];
    attributes->devicePointer = const_cast<void*>(pointer);
    if (allocation->kind != Kind::device) attributes->hostPointer = attributes->devicePointer;
  });
}

SIM_PER_THREAD_ALIAS(cudaMallocAsync, _ptsz)
SIM_PER_THREAD_ALIAS(cudaFreeAsync, _ptsz)
SIM_PER_THREAD_ALIAS(cudaMemcpy, _ptds)
SIM_PER_THREAD_ALIAS(cudaMemcpyAsync, _ptsz)
SIM_PER_THREAD_ALIAS(cudaMemcpy2D, _ptds)
SIM_PER_THREAD_ALIAS(cudaMemcpyToSymbol, _ptds)
SIM_PER_THREAD_ALIAS(cudaMemcpyFromSymbol, _ptds)
SIM_PER_THREAD_ALIAS(cudaMemset, _ptds)
SIM_PER_THREAD_ALIAS(cudaMemsetAsync, _ptsz)

}  // extern "C"
