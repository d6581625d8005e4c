#include "sim/trace/origins.hpp"

#include <algorithm>

namespace sim {

Origin Origins::at(std::uint64_t address) const {
  const auto after = from_.upper_bound(address);
  return after == from_.begin() ? 0 : std::prev(after)->second;
}

Origin Origins::of(std::uint64_t begin, std::uint64_t end) const {
  if (const Origin first = at(begin); first != 0) return first;
  const auto next = from_.upper_bound(begin);
  return next != from_.end() && next->first < end ? next->second : 0;
}

void Origins::set(std::uint64_t begin, std::uint64_t end, Origin origin) {
  if (begin >= end) return;
  const Origin after = at(end);
  from_.erase(from_.lower_bound(begin), from_.upper_bound(end));
  if (at(begin) != origin) from_[begin] = origin;
  if (after != origin) from_[end] = after;
}

void Origins::set_except(std::uint64_t begin, std::uint64_t end, Origin origin,
                         const Origins& spared) {
  while (begin < end) {
    const auto next = spared.from_.upper_bound(begin);
    const std::uint64_t stop = next == spared.from_.end() ? end : std::min(next->first, end);
    if (spared.at(begin) == 0) set(begin, stop, origin);
    begin = stop;
  }
}

}  // namespace sim
