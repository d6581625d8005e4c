#include "sim/memory/global_memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/findings/finding.hpp"

namespace sim {
namespace {

// As cudaMalloc aligns. As much again follows each block, so that an overrun misses its neighbour.
constexpr std::uint64_t kAlignment = 512;
constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 40;

}  // namespace

std::byte* GlobalMemory::allocate(std::uint64_t size, Kind kind) {
  if (size > kMaxBytes) return nullptr;
  auto* start =
      static_cast<std::byte*>(std::aligned_alloc(kAlignment, (size / kAlignment + 2) * kAlignment));
  if (start == nullptr) return nullptr;
  std::fill_n(start, size, kPoison);
  const auto address = reinterpret_cast<std::uint64_t>(start);
  blocks_.emplace(address, Block{.allocation = {.begin = address, .size = size, .kind = kind},
                                 .storage = {start, std::free}});
  return start;
}

bool GlobalMemory::borrow(void* start, std::uint64_t size) {
  const auto address = reinterpret_cast<std::uint64_t>(start);
  const Allocation* last = at_or_before(address + size - 1);
  if (last != nullptr && last->begin + last->size > address) return false;
  blocks_.emplace(address, Block{.allocation = {.begin = address, .size = size, .kind = Kind::lent},
                                 .storage = {start, [](void*) {}}});
  return true;
}

bool GlobalMemory::release(const void* start) {
  return blocks_.erase(reinterpret_cast<std::uint64_t>(start)) == 1;
}

const GlobalMemory::Allocation* GlobalMemory::at_or_before(std::uint64_t address) const {
  const auto after = blocks_.upper_bound(address);
  return after == blocks_.begin() ? nullptr : &std::prev(after)->second.allocation;
}

const GlobalMemory::Allocation* GlobalMemory::find(std::uint64_t address,
                                                   std::uint64_t bytes) const {
  const Allocation* nearest = at_or_before(address);
  return nearest != nullptr && nearest->holds(address, bytes) ? nearest : nullptr;
}

const GlobalMemory::Allocation& GlobalMemory::require(std::uint64_t address,
                                                      std::uint64_t bytes) const {
  if (const Allocation* found = find(address, bytes)) return *found;
  const Allocation* nearest = at_or_before(address);
  if (nearest != nullptr && address - nearest->begin < 2 * nearest->size + kAlignment) {
    throw Fault("global-out-of-bounds",
                fmt::format("{} bytes at offset {} overrun an allocation of {} bytes", bytes,
                            address - nearest->begin, nearest->size));
  }
  throw Fault("global-out-of-bounds",
              fmt::format("{} bytes at {:#x} lie in no device allocation", bytes, address));
}

}  // namespace sim
