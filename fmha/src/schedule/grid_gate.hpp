#pragma once

#include <cstdint>

namespace fmha::detail {

/// Where a call's CTAs learn which of them came first. It must be zero when the call starts, and
/// the call leaves it so.
struct GridGate {
  std::uint32_t claimed;
  std::uint32_t opened;
};

/// The workspace may hold anything, and clearing a gate there would cost a second launch. So the
/// library has gates of its own in device memory, which are zero when it is loaded.
inline constexpr int kGridGates = 1 << 14;

/// The index of the gate for calls with this workspace, or -1 if none is left. Calls that overlap
/// have different workspaces, and so different gates. A workspace keeps its gate for good, since a
/// captured graph may be replayed at any time.
int gate_of_workspace(const void* workspace);

}  // namespace fmha::detail
