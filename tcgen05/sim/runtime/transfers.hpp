#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/runtime/device.hpp"

// Copies and fills. Their ranges are checked when they are enqueued, and again when they run, since
// a graph can outlive its memory.
namespace sim {

/// Whether the call is one without "Async" in its name. Not all of those wait, and some others do.
enum class Blocking : bool { no, yes };

/// Memory that the program calls the device's must be so, and no range may run off an allocation.
void require_range(Device& device, const void* pointer, std::size_t bytes, bool on_device);

void enqueue_copy(Device& device, cudaStream_t stream, const Rows& to, const void* from,
                  std::size_t from_pitch, cudaMemcpyKind kind, Blocking blocking);

/// Repeats the low `value_bytes` of a value.
void enqueue_fill(Device& device, cudaStream_t stream, const Rows& to, std::uint32_t value,
                  std::size_t value_bytes, Blocking blocking);

}  // namespace sim
