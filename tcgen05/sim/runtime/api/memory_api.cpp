#include "sim/runtime/device.hpp"
#include "sim/runtime/transfers.hpp"

using sim::Device;
using sim::given;
using sim::require;
using Kind = sim::GlobalMemory::Kind;

namespace {

void allocate(Device& device, void** pointer, size_t bytes, Kind kind) {
  given(pointer) = nullptr;
  if (bytes == 0) return;
  *pointer = device.memory().allocate(bytes, kind);
  require(*pointer != nullptr, cudaErrorMemoryAllocation);
}

cudaError_t allocate_now(void** pointer, size_t bytes, Kind kind) {
  return Device::work([&](Device& device) {
    device.streams().require_no_strict_capture();
    allocate(device, pointer, bytes, kind);
  });
}

bool is_lent(Device& device, const void* pointer) {
  const auto* allocation = device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1);
  return allocation != nullptr && allocation->kind == Kind::lent;
}

void release(Device& device, void* pointer) {
  require(!is_lent(device, pointer), "the memory is registered, not allocated");
  require(pointer == nullptr || device.memory().release(pointer), "no allocation begins there");
}

void refuse_in_capture(Device& device, cudaStream_t stream) {
  if (device.streams().capture_status(stream, nullptr) != cudaStreamCaptureStatusNone)
    throw sim::Unsupported("graphs that allocate or free memory are not modelled");
}

std::span<std::byte> storage_of(Device& device, const void* symbol) {
  return device.registry().variable(symbol);
}

std::byte* symbol_bytes(Device& device, const void* symbol, size_t offset, size_t bytes) {
  const std::span<std::byte> storage = storage_of(device, symbol);
  require(offset <= storage.size() && bytes <= storage.size() - offset);
  return storage.data() + offset;
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate_now(pointer, bytes, Kind::device);
}
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned /*flags*/) {
  return allocate_now(pointer, bytes, Kind::managed);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate_now(pointer, bytes, Kind::host);
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return cudaMallocHost(pointer, bytes);
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  constexpr size_t kRowAlignment = 512;
  const size_t row = (width + kRowAlignment - 1) / kRowAlignment * kRowAlignment;
  sim::offer(pitch, row);
  size_t bytes = 0;
  return cudaMalloc(pointer, __builtin_mul_overflow(row, height, &bytes) ? SIZE_MAX : bytes);
}

cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    refuse_in_capture(device, stream);
    allocate(device, pointer, bytes, Kind::device);
  });
}

cudaError_t cudaFree(void* pointer) {
  return Device::work([&](Device& device) {
    device.streams().require_no_strict_capture();
    release(device, pointer);
  });
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    refuse_in_capture(device, stream);
    release(device, pointer);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return Device::work([&](Device& device) {
    sim::enqueue_copy(device, stream,
                      {.start = to, .pitch = to_pitch, .width = width, .height = height}, from,
                      from_pitch, kind);
  });
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  const cudaError_t error = cudaStreamSynchronize(nullptr);
  return error != cudaSuccess
             ? error
             : cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpy2D(to, bytes, from, bytes, bytes, 1, kind);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    sim::enqueue_copy(device, stream,
                      sim::Rows::one(symbol_bytes(device, symbol, offset, bytes), bytes), from,
                      bytes, kind);
  });
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    sim::enqueue_copy(device, stream, sim::Rows::one(to, bytes),
                      symbol_bytes(device, symbol, offset, bytes), bytes, kind);
  });
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return Device::call([&](Device& device) { given(pointer) = storage_of(device, symbol).data(); });
}
cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return Device::call([&](Device& device) { given(bytes) = storage_of(device, symbol).size(); });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return Device::work([&](Device& device) {
    sim::enqueue_fill(device, stream,
                      {.start = to, .pitch = pitch, .width = width, .height = height}, value, 1);
  });
}
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes);
}

// Managed memory has only one home here.
cudaError_t cudaMemAdvise(const void* pointer, size_t bytes, cudaMemoryAdvise /*advice*/,
                          cudaMemLocation /*location*/) {
  return Device::work([&](Device& device) { sim::require_range(device, pointer, bytes, true); });
}
cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t bytes, cudaMemLocation location,
                                 unsigned /*flags*/, cudaStream_t /*stream*/) {
  return cudaMemAdvise(pointer, bytes, cudaMemAdviseSetPreferredLocation, location);
}

cudaError_t cudaHostRegister(void* pointer, size_t bytes, unsigned /*flags*/) {
  return Device::work([&](Device& device) {
    require(pointer != nullptr && bytes > 0 && bytes <= ~reinterpret_cast<std::uint64_t>(pointer));
    require(device.memory().borrow(pointer, bytes), cudaErrorHostMemoryAlreadyRegistered);
  });
}
cudaError_t cudaHostUnregister(void* pointer) {
  return Device::work([&](Device& device) {
    require(is_lent(device, pointer) && device.memory().release(pointer),
            cudaErrorHostMemoryNotRegistered);
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return Device::call([&](Device& device) {
    sim::require_range(device, on_host, 1, true);
    given(on_device) = on_host;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Device::call([&](Device& device) {
    given(attributes) = {};
    const auto* allocation = device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1);
    if (allocation == nullptr) return;
    constexpr cudaMemoryType kTypes[] = {cudaMemoryTypeDevice, cudaMemoryTypeHost,
                                         cudaMemoryTypeManaged, cudaMemoryTypeHost};
    attributes->type = kTypes[static_cast<int>(allocation->kind)];
    attributes->devicePointer = const_cast<void*>(pointer);
    if (allocation->kind != Kind::device) attributes->hostPointer = attributes->devicePointer;
  });
}

}  // extern "C"
