#pragma once

#include <array>
#include <map>
#include <vector>

#include "sim/profile/sass.hpp"
#include "sim/profile/server.hpp"

namespace sim::profile {

/// An SM's caches of code: a small L0 for each scheduler, and the L1 that they share. Each drops
/// the block that it has used least recently.
class InstructionCache {
 public:
  /// `is_cold` says that the kernel has not run before, so its code is not yet in L2.
  explicit InstructionCache(bool is_cold) : is_cold_(is_cold) {}

  /// When a warp that enters a block at `now` can go on. L0 fetches ahead, so a miss there costs
  /// time only after a jump.
  Cycles enter(int scheduler, std::uint32_t block, bool by_jump, Cycles now);
  /// When an operand in constant memory is there. That cache keeps all that it has fetched.
  Cycles read_constant(ConstantPlace place, Cycles now);

 private:
  struct Block {
    Cycles arrives_at = 0;
    bool has_been_fetched = false;
    bool is_ahead = false;
  };

  Cycles time_in_dram(std::uint32_t block);
  void fetch_ahead(std::uint32_t block, Cycles now);

  bool is_cold_;
  Server fetches_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, Cycles> constants_;  // By bank and line.
  std::vector<Block> blocks_;
  // The most recently used comes last.
  std::array<std::vector<std::uint32_t>, kSchedulers> l0_;
  std::array<std::vector<std::uint32_t>, kL1Sets> l1_;
};

}  // namespace sim::profile
