#include "sim/profile/uneven_work.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "sim/machine/launch.hpp"

namespace sim::profile {
namespace {

// With more waves than this, the last one matters little.
constexpr std::uint64_t kMostWaves = 32;
constexpr std::uint64_t kLongestPeriod = 256;

// A cluster's work may follow its index divided by `step`, modulo `period`. Each axis of the grid
// is such a place, and so are the parts into which a kernel splits one.
struct Axis {
  std::uint64_t step = 1;
  std::uint64_t period = 1;

  [[nodiscard]] double place_of(std::uint64_t cluster) const {
    return static_cast<double>(cluster / step % period);
  }
};

std::vector<Axis> axes_of(const ptx::Extents& grid) {
  std::vector<Axis> axes{{.period = volume(grid)}};
  std::uint64_t step = 1;
  for (const std::uint64_t extent : grid) {
    axes.push_back({.step = step, .period = extent});
    const std::uint64_t rest = volume(grid) / step;
    for (std::uint64_t period = 2; period <= std::min(rest, kLongestPeriod); ++period) {
      if (rest % period == 0) axes.push_back({.step = step, .period = period});
    }
    step *= extent;
  }
  return axes;
}

using Curve = std::map<double, double>;  // The work at some places along an axis.

double at(const Curve& curve, double place) {
  const auto after = curve.lower_bound(place);
  if (after == curve.begin()) return after->second;
  const auto before = std::prev(after);
  if (after == curve.end()) return before->second;
  return std::lerp(before->second, after->second,
                   (place - before->first) / (after->first - before->first));
}

// How badly each known cluster's work is foretold by the others'.
double roughness(const std::map<std::uint64_t, double>& known, Axis axis) {
  double sum = 0;
  for (const auto& [cluster, work] : known) {
    Curve others;
    for (const auto& [other, its_work] : known) {
      if (other != cluster) others[axis.place_of(other)] = its_work;
    }
    sum += std::abs(at(others, axis.place_of(cluster)) - work);
  }
  return sum;
}

struct LastGroup {
  double end = 0;
  std::vector<std::uint64_t> clusters;
};

// A CTA speeds up as the others leave its SM, the more so the busier the SM's busiest unit was.
LastGroup last_group(std::span<const double> works, std::uint64_t groups, int slots,
                     double busy_share) {
  struct Group {
    std::vector<double> left;  // Of each of its CTAs' work, as of `time`.
    std::vector<std::uint64_t> clusters;
    double time = 0;
    double speed = 1;

    [[nodiscard]] double next_exit() const {
      return left.empty() ? HUGE_VAL : time + std::ranges::min(left) / speed;
    }
  };
  const auto set_speed = [&](Group& group) {
    group.speed = std::pow(slots / std::max<double>(std::size(group.left), 1), busy_share);
  };
  std::vector<Group> all(groups);
  std::size_t next = 0;
  const auto give_next = [&](Group& group) {
    group.clusters.push_back(next);
    group.left.push_back(works[next++]);
  };
  while (next < std::min<std::size_t>(works.size(), groups * slots)) give_next(all[next % groups]);
  std::ranges::for_each(all, set_speed);
  double now = 0;
  for (std::size_t exits = 0; exits < works.size(); ++exits) {
    Group& group = *std::ranges::min_element(all, {}, &Group::next_exit);
    now = group.next_exit();
    group.left.erase(std::ranges::min_element(group.left));
    for (double& left : group.left) left -= (now - group.time) * group.speed;
    if (next < works.size()) give_next(group);
    group.time = now;
    set_speed(group);
  }
  return {.end = now, .clusters = std::ranges::max_element(all, {}, &Group::time)->clusters};
}

}  // namespace

Dealing deal_out(std::span<const History> replays, const Placement& placement,
                 const ptx::Extents& grid) {
  if (placement.clusters <= placement.groups || placement.clusters > kMostWaves * placement.groups)
    return {};
  std::map<std::uint64_t, double> known;
  for (const History& replay : replays) known.insert(replay.work.begin(), replay.work.end());
  double mean = 0;
  for (const auto& [cluster, work] : known) mean += work / static_cast<double>(known.size());
  const auto [least, most] = std::ranges::minmax(known | std::views::values);
  // A cluster with no work was taken over by another, and such kernels even out by themselves.
  if (least == 0 || most < 1.1 * least) return {};

  const std::vector<Axis> axes = axes_of(grid);
  std::vector<double> misfits;
  misfits.reserve(axes.size());
  for (const Axis each : axes) misfits.push_back(roughness(known, each));
  const Axis axis = axes[std::ranges::min_element(misfits) - misfits.begin()];
  Curve curve;
  for (const auto& [cluster, work] : known) curve[axis.place_of(cluster)] = work;
  std::vector<double> works;
  works.reserve(placement.clusters);
  for (std::uint64_t cluster = 0; cluster < placement.clusters; ++cluster)
    works.push_back(at(curve, axis.place_of(cluster)));

  const History& first = replays.front();
  const double busy_share = std::ranges::max(first.use | std::views::values) / first.cycles;
  const LastGroup last = last_group(works, placement.groups, first.slots, busy_share);
  const LastGroup even =
      last_group(std::vector(works.size(), mean), placement.groups, first.slots, busy_share);
  Dealing dealing{.cost = last.end / even.end};
  double own = 0;
  double traced = 0;
  for (const std::uint64_t cluster : last.clusters) {
    dealing.of_last_group[cluster] = std::ranges::min_element(known, {}, [&](const auto& each) {
                                       return std::abs(each.second - works[cluster]);
                                     })->first;
    own += works[cluster];
    traced += known.at(dealing.of_last_group[cluster]);
  }
  dealing.beyond_stand_ins = own / traced;
  return dealing;
}

}  // namespace sim::profile
