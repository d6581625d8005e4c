#include "sim/runtime/transfers.hpp"

#include <cstring>

namespace sim {
namespace {

void require_rows(Device& device, const void* start, std::size_t pitch, const Rows& size,
                  bool on_device) {
  require(size.width <= pitch, cudaErrorInvalidPitchValue);
  if (size.width == 0 || size.height == 0) return;
  require(size.height <= SIZE_MAX / pitch);
  require_range(device, start, (size.height - 1) * pitch + size.width, on_device);
}

}  // namespace

void require_range(Device& device, const void* pointer, std::size_t bytes, bool on_device) {
  const auto address = reinterpret_cast<std::uint64_t>(pointer);
  if (bytes == 0 || device.memory().find(address, bytes) != nullptr) return;
  require(device.memory().find(address, 1) == nullptr, "the range runs off its allocation");
  require(!on_device && pointer != nullptr, "the range lies in no device allocation");
}

void enqueue_copy(Device& device, cudaStream_t stream, const Rows& to, const void* from,
                  std::size_t from_pitch, cudaMemcpyKind kind) {
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  const auto known = [&](const void* pointer) {
    return device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1) != nullptr;
  };
  const bool both = kind == cudaMemcpyDeviceToDevice;
  const auto check = [=, &device,
                      to_device = both || kind == cudaMemcpyHostToDevice || known(to.start),
                      from_device = both || kind == cudaMemcpyDeviceToHost || known(from)] {
    require_rows(device, to.start, to.pitch, to, to_device);
    require_rows(device, from, from_pitch, to, from_device);
  };
  check();
  device.streams().enqueue(stream, [=] {
    check();
    for (std::size_t row = 0; row < to.height && to.width > 0; ++row) {
      std::memmove(static_cast<std::byte*>(to.start) + row * to.pitch,
                   static_cast<const std::byte*>(from) + row * from_pitch, to.width);
    }
  });
}

void enqueue_fill(Device& device, cudaStream_t stream, const Rows& to, std::uint32_t value,
                  std::size_t value_bytes) {
  require(reinterpret_cast<std::uint64_t>(to.start) % value_bytes == 0, "the range is misaligned");
  require_rows(device, to.start, to.pitch, to, true);
  device.streams().enqueue(stream, [=, &device] {
    require_rows(device, to.start, to.pitch, to, true);
    for (std::size_t row = 0; row < to.height && to.width > 0; ++row) {
      std::byte* first = static_cast<std::byte*>(to.start) + row * to.pitch;
      if (value_bytes == 1) {
        std::memset(first, static_cast<int>(value), to.width);
        continue;
      }
      for (std::size_t at = 0; at < to.width; at += value_bytes)
        std::memcpy(first + at, &value, value_bytes);
    }
  });
}

}  // namespace sim
