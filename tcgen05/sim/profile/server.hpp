#pragma once

#include <algorithm>
#include <vector>

#include "sim/profile/parameters.hpp"

namespace sim::profile {

/// A unit that does one thing at a time, in the order that it is asked.
struct Server {
  Cycles free_at = 0;
  Cycles busy = 0;

  /// Returns when the work is done.
  Cycles serve(Cycles now, Cycles work) {
    busy += work;
    return free_at = std::max(free_at, now) + work;
  }
};

/// The same for work that is booked ahead of its time, and so out of order.
class Calendar {
 public:
  /// Returns when the work is done.
  Cycles book(Cycles from, Cycles work) {
    const Cycles earliest = from + work;
    for (auto page = static_cast<std::size_t>(from / kPage);; ++page) {
      if (page >= booked_.size()) booked_.resize(2 * page + 1);
      const Cycles taken = std::min(work, kPage - booked_[page]);
      booked_[page] += taken;
      work -= taken;
      if (work <= 0) return std::max(earliest, static_cast<Cycles>(page) * kPage + booked_[page]);
    }
  }

 private:
  static constexpr Cycles kPage = 32;

  std::vector<Cycles> booked_;
};

}  // namespace sim::profile
