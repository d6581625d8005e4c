#pragma once

#include <span>
#include <unordered_map>

#include "sim/profile/history.hpp"
#include "sim/profile/path_finder.hpp"

namespace sim::profile {

/// What one line's loads, stores or atomics cost a warp.
class AccessCost {
 public:
  using Requests = std::vector<const TracedRequest*>;

  /// `sources` has the requests of each line of PTX that the instruction stands for.
  AccessCost(double wavefronts, std::vector<Requests> sources, std::uint64_t runs)
      : wavefronts_(wavefronts), sources_(std::move(sources)), runs_(runs) {}

  /// On average.
  [[nodiscard]] double wavefronts() const { return wavefronts_; }
  /// Those of the instruction's next run. They are spread evenly, if ptxas has changed their
  /// number.
  void take_requests(Requests& taken);

 private:
  double wavefronts_;
  std::vector<Requests> sources_;
  std::uint64_t runs_;
  std::uint64_t done_ = 0;
};

/// Spreads what the trace found for each line of PTX over that line's instructions on the path, by
/// line. Adds the warp's bank conflicts to `banks`.
std::unordered_map<int, AccessCost> access_costs(const WarpTrace& trace, const Path& path,
                                                 std::span<const Sass> code,
                                                 std::span<const Cost> costs,
                                                 std::map<int, BankUse>& banks);

}  // namespace sim::profile
