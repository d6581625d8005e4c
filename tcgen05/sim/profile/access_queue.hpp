#pragma once

#include <array>

#include "sim/profile/server.hpp"

namespace sim::profile {

/// One scheduler's queue of accesses to shared memory and L1.
class AccessQueue {
 public:
  /// Its `free_at` is when the queue has room for another.
  [[nodiscard]] const Server& entrance() const { return entrance_; }

  /// Adds an access that reads so many registers, and that shared memory has served by `served`.
  /// `own` has the warp's earlier ones. Returns when it is done, which those may delay.
  Cycles add(Cycles now, int registers, Cycles wavefronts, Cycles served, Server& own) {
    const Cycles transfer = kOperandTransfer * registers;
    const Cycles start = std::max({operands_.serve(now, transfer) - transfer, own.free_at, now});
    starts_[count_++ % starts_.size()] = std::max(start, served - wavefronts);
    entrance_.free_at = starts_[count_ % starts_.size()];
    return std::max(served, own.serve(start, kOwnWavefront * wavefronts) - (kOwnWavefront - 1));
  }

 private:
  Server entrance_;
  Server operands_;
  std::array<Cycles, kQueuedAccesses> starts_{};
  std::size_t count_ = 0;
};

}  // namespace sim::profile
