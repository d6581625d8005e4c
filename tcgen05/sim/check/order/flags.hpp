#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "sim/check/order/vector_clock.hpp"

namespace sim {

/// What the last strong write to each location has released, for the reads that observe it.
template <class Signal>
class Flags {
 public:
  /// Calls `visit(address, signal)` for each flag that overlaps the bytes.
  void for_each(std::uint64_t begin, std::uint64_t end, const auto& visit) const {
    for (auto flag = first_from(begin); flag != flags_.end() && flag->first < end; ++flag) {
      if (flag->second.end > begin) visit(flag->first, flag->second.signal);
    }
  }

  /// A store ends the release sequence of the flags that it overwrites whole.
  void erase(std::uint64_t begin, std::uint64_t end) {
    for (auto flag = flags_.lower_bound(begin); flag != flags_.end() && flag->first < end;)
      flag = flag->second.end <= end ? flags_.erase(flag) : std::next(flag);
  }

  /// The flag's signal, which is empty if the flag is new.
  Signal& at(std::uint64_t begin, std::uint64_t end) {
    Flag& flag = flags_[begin];
    flag.end = std::max(flag.end, end);
    return flag.signal;
  }

 private:
  struct Flag {
    std::uint64_t end = 0;
    Signal signal{};
  };

  [[nodiscard]] auto first_from(std::uint64_t begin) const {
    constexpr std::uint64_t kWidestAccess = 32;
    return flags_.lower_bound(begin / kWidestAccess * kWidestAccess);
  }

  std::map<std::uint64_t, Flag> flags_;
};

/// The flags in global memory. Strong accesses to it run between rounds, so this needs no lock.
struct GlobalFlags {
  Flags<GridClock> of_this_launch;
  /// For each address that an earlier launch released, that launch's number.
  std::unordered_map<std::uint64_t, std::uint32_t> of_earlier_launches;
};

}  // namespace sim
