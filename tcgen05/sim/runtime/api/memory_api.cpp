#include "sim/runtime/device.hpp"
#include "sim/runtime/transfers.hpp"

using sim::Blocking;
using sim::Device;
using sim::given;
using sim::require;
using Kind = sim::GlobalMemory::Kind;

namespace {

void allocate(Device& device, void** pointer, size_t bytes, Kind kind) {
  given(pointer) = nullptr;
  if (bytes == 0) return;
  *pointer = device.allocate(bytes, kind);
  require(*pointer != nullptr, cudaErrorMemoryAllocation);
}

cudaError_t allocate_now(void** pointer, size_t bytes, Kind kind) {
  return Device::work([&](Device& device) {
    device.streams().require_no_strict_capture();
    allocate(device, pointer, bytes, kind);
  });
}

bool is_registered(Device& device, const void* pointer) {
  const auto* allocation = device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1);
  return allocation != nullptr && allocation->kind == Kind::registered;
}

void release(Device& device, void* pointer) {
  require(!is_registered(device, pointer), "the memory is registered, not allocated");
  require(pointer == nullptr || device.memory().release(pointer), "no allocation begins there");
}

void refuse_in_capture(Device& device, cudaStream_t stream) {
  if (device.streams().capture_status(stream) != cudaStreamCaptureStatusNone)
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

cudaError_t copy(const sim::Rows& to, const void* from, size_t from_pitch, cudaMemcpyKind kind,
                 cudaStream_t stream, Blocking blocking) {
  return Device::work([&](Device& device) {
    sim::enqueue_copy(device, stream, to, from, from_pitch, kind, blocking);
  });
}

cudaError_t copy_to_symbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                           cudaMemcpyKind kind, cudaStream_t stream, Blocking blocking) {
  return Device::work([&](Device& device) {
    const auto to = sim::Rows::one(symbol_bytes(device, symbol, offset, bytes), bytes);
    sim::enqueue_copy(device, stream, to, from, bytes, kind, blocking);
  });
}

cudaError_t copy_from_symbol(void* to, const void* symbol, size_t bytes, size_t offset,
                             cudaMemcpyKind kind, cudaStream_t stream, Blocking blocking) {
  return Device::work([&](Device& device) {
    sim::enqueue_copy(device, stream, sim::Rows::one(to, bytes),
                      symbol_bytes(device, symbol, offset, bytes), bytes, kind, blocking);
  });
}

cudaError_t fill(const sim::Rows& to, int value, cudaStream_t stream, Blocking blocking) {
  return Device::work([&](Device& device) {
    sim::enqueue_fill(device, stream, to, static_cast<std::uint8_t>(value), 1, blocking);
  });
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
  return allocate_now(pointer, bytes, Kind::pinned);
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
    // Freeing waits for the whole device.
    if (pointer != nullptr) device.streams().queues().await(device.streams().queues().issued());
  });
}
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    refuse_in_capture(device, stream);
    // The pool may give the memory to the stream's next allocation, so freeing counts as a write.
    const auto* allocation = device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1);
    if (allocation != nullptr && allocation->begin == reinterpret_cast<std::uint64_t>(pointer)) {
      const auto rows = sim::Rows::one(pointer, allocation->size);
      const auto run = [&](const sim::Task& task) {
        device.note_transfer(task, {}, {&rows, 1}, true);
      };
      device.streams().enqueue(stream, {.what = "cudaFreeAsync", .run = run});
    }
    release(device, pointer);
  });
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
  return copy({.start = to, .pitch = to_pitch, .width = width, .height = height}, from, from_pitch,
              kind, stream, Blocking::no);
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
  return copy({.start = to, .pitch = to_pitch, .width = width, .height = height}, from, from_pitch,
              kind, nullptr, Blocking::yes);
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
  return copy_to_symbol(symbol, from, bytes, offset, kind, stream, Blocking::no);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
  return copy_to_symbol(symbol, from, bytes, offset, kind, nullptr, Blocking::yes);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_from_symbol(to, symbol, bytes, offset, kind, stream, Blocking::no);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
  return copy_from_symbol(to, symbol, bytes, offset, kind, nullptr, Blocking::yes);
}

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return Device::call([&](Device& device) { given(pointer) = storage_of(device, symbol).data(); });
}
cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return Device::call([&](Device& device) { given(bytes) = storage_of(device, symbol).size(); });
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
  return fill({.start = to, .pitch = pitch, .width = width, .height = height}, value, stream,
              Blocking::no);
}
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return fill({.start = to, .pitch = pitch, .width = width, .height = height}, value, nullptr,
              Blocking::yes);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemset2D(to, bytes, value, bytes, 1);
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
    require(is_registered(device, pointer) && device.memory().release(pointer),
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
    attributes->type = allocation->is_host_visible() ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
    if (allocation->kind == Kind::managed) attributes->type = cudaMemoryTypeManaged;
    attributes->devicePointer = const_cast<void*>(pointer);
    if (allocation->is_host_visible()) attributes->hostPointer = attributes->devicePointer;
  });
}

}  // extern "C"
