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

Cycles InstructionCache::fetch(std::uint32_t block, Cycles now) {
  if (block >= blocks_.size()) blocks_.resize(block + 1);
  Block& wanted = blocks_[block];
  if (!use(l1_[block % kL1Sets], kL1Ways, block)) {
    const bool is_new = !std::exchange(wanted.has_been_fetched, true);
    const bool is_first = is_cold_ && is_new;
    wanted.arrives_at = fetches_.serve(now, is_first ? kFirstFetch : kL1Miss);
    if (is_first && block >= kPreloadedBlocks) wanted.arrives_at += kColdMiss;
  }
  return wanted.arrives_at;
}

Cycles InstructionCache::enter(int scheduler, std::uint32_t block, bool by_jump, Cycles now) {
  if (use(l0_[scheduler], kL0Blocks, block)) return std::max(now, blocks_[block].arrives_at);
  const Cycles arrival = fetch(block, now);
  fetch(block + 1, now);
  return std::max(now, arrival) + (by_jump ? kL0Miss : 0);
}

// The launch's own time has the first line of the parameters.
Cycles InstructionCache::read_constant(ConstantPlace place, Cycles now) {
  constexpr std::uint32_t kLine = 64;
  const bool is_parameter = place.bank == 0;
  const Cycles miss = !is_parameter ? kConstantMiss : constants_.empty() ? 0 : kParameterMiss;
  return constants_.try_emplace({place.bank, place.offset / kLine}, now + miss).first->second;
}

}  // namespace sim::profile
