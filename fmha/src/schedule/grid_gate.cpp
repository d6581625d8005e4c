#include "schedule/grid_gate.hpp"

#include <atomic>

namespace fmha::detail {

// A hash table with open addressing, whose entries are never removed, so it needs no lock.
int gate_of_workspace(const void* workspace) {
  constexpr int kMaxProbes = 32;
  constexpr std::uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
  static std::atomic<const void*> owners[kGridGates];

  const std::uint64_t hash = reinterpret_cast<std::uintptr_t>(workspace) * kGoldenRatio >> 40;
  for (int probe = 0; probe < kMaxProbes; ++probe) {
    const auto index = static_cast<int>((hash + probe) % kGridGates);
    const void* owner = nullptr;
    if (owners[index].compare_exchange_strong(owner, workspace) || owner == workspace) return index;
  }
  return -1;
}

}  // namespace fmha::detail
