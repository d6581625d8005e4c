#pragma once

#include <cstdint>
#include <span>

#include "sim/check/streams/stream_races.hpp"

// Watches the host's own loads and stores, by protecting the pages of pinned and managed memory
// that unawaited work uses. A correct program seldom touches those, and so runs at full speed.
namespace sim::host_guard {

/// Called from the fault handler, on the thread that made the access. Returns whether it was a
/// race.
using Listener = bool (*)(std::uint64_t address, bool writes);

/// Guards these bytes in place of any earlier ones.
void protect(std::span<const StreamRaces::BusyRun> runs, const GlobalMemory& memory,
             Listener listener);
/// Opens all pages again, as the simulator's own accesses need.
void release();

}  // namespace sim::host_guard
