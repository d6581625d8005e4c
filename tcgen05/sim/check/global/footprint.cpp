#include "sim/check/global/footprint.hpp"

#include <algorithm>

namespace sim {

std::optional<ByteRun> first_overlap(std::span<const ByteRun> a, std::span<const ByteRun> b) {
  while (!a.empty() && !b.empty()) {
    if (a.front().begin > b.front().begin) std::swap(a, b);
    const std::uint64_t begin = b.front().begin;
    if (a.front().end > begin)
      return ByteRun{.begin = begin, .end = std::min(a.front().end, b.front().end)};
    a = {std::ranges::upper_bound(a, begin, {}, &ByteRun::end), a.end()};
  }
  return std::nullopt;
}

}  // namespace sim
