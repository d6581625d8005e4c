#include "sim/profile/instruction_cache.hpp"

#include <utility>

namespace sim::profile {
namespace {

// Returns whether the block was there.
bool use(std::vector<std::uint32_t>& held, std::size_t room, std::uint32_t block) {
  const auto found = std::find(held.rbegin(), held.rend(), block);
  if (found != held.rend()) {
    std::rotate(found.base() - 1, found.base(), held.end());
    return true;
  }
  if (held.size() == room) held.erase(held.begin());
  held.push_back(block);
  return false;
}

}  // namespace

Cycles InstructionCache::time_in_dram(std::uint32_t block) {
  const bool is_new = !std::exchange(blocks_[block].has_been_fetched, true);
  return is_cold_ && is_new && block >= kPreloadedBlocks ? kColdMiss : 0;
}

// The block waits beside L1, and takes room there only once a warp enters it.
void InstructionCache::fetch_ahead(std::uint32_t block, Cycles now) {
  Block& next = blocks_[block];
  if (std::ranges::count(l1_[block % kL1Sets], block) > 0 || std::exchange(next.is_ahead, true))
    return;
  next.arrives_at =
      fetches_.serve(now, is_cold_ && !next.has_been_fetched ? kFirstFetch : kFetchAhead);
  next.arrives_at += time_in_dram(block);
}

Cycles InstructionCache::enter(int scheduler, std::uint32_t block, bool by_jump, Cycles now) {
  if (block + 1 >= blocks_.size()) blocks_.resize(block + 2);
  Block& entered = blocks_[block];
  if (use(l0_[scheduler], kL0Blocks, block)) return std::max(now, entered.arrives_at);
  if (!use(l1_[block % kL1Sets], kL1Ways, block)) {
    const Cycles on_demand = now + kL1Miss + time_in_dram(block);
    if (!std::exchange(entered.is_ahead, false)) entered.arrives_at = on_demand;
    if (!by_jump) fetch_ahead(block + 1, now);
  }
  return std::max(now, entered.arrives_at) + (by_jump ? kL0Miss : 0);
}

// The launch's own time has the first line of the parameters.
Cycles InstructionCache::read_constant(ConstantPlace place, Cycles now) {
  constexpr std::uint32_t kLine = 64;
  const bool is_parameter = place.bank == 0;
  const Cycles miss = !is_parameter ? kConstantMiss : constants_.empty() ? 0 : kParameterMiss;
  return constants_.try_emplace({place.bank, place.offset / kLine}, now + miss).first->second;
}

}  // namespace sim::profile
