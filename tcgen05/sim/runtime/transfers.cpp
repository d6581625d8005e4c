#include "sim/runtime/transfers.hpp"

#include <cstring>

namespace sim {
namespace {

enum class Residence : std::uint8_t { pageable, pinned, managed, device };

Residence residence_of(Device& device, const void* pointer) {
  const auto* allocation = device.memory().find(reinterpret_cast<std::uint64_t>(pointer), 1);
  if (allocation == nullptr) return Residence::pageable;
  if (allocation->kind == GlobalMemory::Kind::managed) return Residence::managed;
  return allocation->is_host_visible() ? Residence::pinned : Residence::device;
}

// NVIDIA's "API synchronization behavior".
bool host_waits_for_copy(Residence to, Residence from, Blocking blocking) {
  if (blocking == Blocking::yes) return to != Residence::device || from != Residence::device;
  return to == Residence::pageable || (to == Residence::pinned && from <= Residence::pinned);
}

void require_rows(Device& device, const Rows& rows, bool on_device) {
  require(rows.width <= rows.pitch, cudaErrorInvalidPitchValue);
  if (rows.empty()) return;
  require(rows.height <= SIZE_MAX / rows.pitch);
  require_range(device, rows.start, rows.span(), on_device);
}

void wait_unless_captured(Device& device, cudaStream_t stream) {
  if (device.streams().capture_status(stream) == cudaStreamCaptureStatusNone)
    device.streams().synchronize(stream);
}

}  // namespace

void require_range(Device& device, const void* pointer, std::size_t bytes, bool on_device) {
  const auto address = reinterpret_cast<std::uint64_t>(pointer);
  if (bytes == 0 || device.memory().find(address, bytes) != nullptr) return;
  require(device.memory().find(address, 1) == nullptr, "the range runs off its allocation");
  require(!on_device && pointer != nullptr, "the range lies in no device allocation");
}

void enqueue_copy(Device& device, cudaStream_t stream, const Rows& to, const void* from,
                  std::size_t from_pitch, cudaMemcpyKind kind, Blocking blocking) {
  if (blocking == Blocking::yes) device.streams().require_uncaptured(stream);
  require(kind <= cudaMemcpyDefault, cudaErrorInvalidMemcpyDirection);
  const Rows source{.start = from, .pitch = from_pitch, .width = to.width, .height = to.height};
  const Residence to_residence = residence_of(device, to.start);
  const Residence from_residence = residence_of(device, from);
  const auto check = [=, &device] {
    const bool both = kind == cudaMemcpyDeviceToDevice;
    require_rows(device, to,
                 both || kind == cudaMemcpyHostToDevice || to_residence != Residence::pageable);
    require_rows(device, source,
                 both || kind == cudaMemcpyDeviceToHost || from_residence != Residence::pageable);
  };
  check();
  const auto copy = [=, &device](const Task& task) {
    check();
    for (std::size_t row = 0; row < to.height && to.width > 0; ++row)
      std::memmove(to.row(row), source.row(row), to.width);
    device.note_transfer(task, {&source, 1}, {&to, 1});
  };
  device.streams().enqueue(stream, {.what = "a copy", .run = copy});
  if (host_waits_for_copy(to_residence, from_residence, blocking))
    wait_unless_captured(device, stream);
}

void enqueue_fill(Device& device, cudaStream_t stream, const Rows& to, std::uint32_t value,
                  std::size_t value_bytes, Blocking blocking) {
  require(reinterpret_cast<std::uint64_t>(to.start) % value_bytes == 0, "the range is misaligned");
  require_rows(device, to, true);
  const auto fill = [=, &device](const Task& task) {
    require_rows(device, to, true);
    for (std::size_t row = 0; row < to.height && to.width > 0; ++row) {
      if (value == 0) {
        device.memory().clear(to.row(row), to.width);
      } else if (value_bytes == 1) {
        std::memset(to.row(row), static_cast<int>(value), to.width);
      } else {
        for (std::size_t at = 0; at < to.width; at += value_bytes)
          std::memcpy(to.row(row) + at, &value, value_bytes);
      }
    }
    device.note_transfer(task, {}, {&to, 1}, value == 0);
  };
  device.streams().enqueue(stream, {.what = "a memset", .run = fill});
  if (blocking == Blocking::yes && residence_of(device, to.start) != Residence::device)
    wait_unless_captured(device, stream);
}

}  // namespace sim
