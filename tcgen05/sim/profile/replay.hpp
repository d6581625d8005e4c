#pragma once

#include "sim/profile/history.hpp"
#include "sim/profile/l2_cache.hpp"
#include "sim/profile/path_finder.hpp"

namespace sim::profile {

/// A kernel in both its forms.
struct MachineCode {
  MachineCode(std::vector<Sass> instructions, const Program& decoded, const Card& card);
  MachineCode(const MachineCode&) = delete;
  MachineCode& operator=(const MachineCode&) = delete;
  ~MachineCode() = default;

  const Program& program;
  std::vector<Sass> code;
  std::vector<Cost> costs;
  PathFinder path_finder;
};

/// How a launch lies on the card, whose SMs form groups of a cluster's size.
struct Placement {
  std::uint64_t clusters = 1;
  int cluster_size = 1;
  std::uint64_t groups = 1;
  int ctas_per_sm = 1;

  /// For each group that is replayed, its clusters.
  ///
  /// With several waves, each of a few groups gets a cluster from its own part of each wave. The
  /// parts go back and forth, which evens out sorted work as the card's dealing to free SMs does.
  /// The place within a part moves by the golden ratio, so it keeps step with no period in the
  /// grid. A single wave may be a persistent kernel's, whose shares differ, so its first, middle
  /// and last count.
  [[nodiscard]] std::vector<std::vector<std::uint64_t>> replayed_clusters() const;
  /// The SMs that have work during a cluster's wave.
  [[nodiscard]] double active_sms(std::uint64_t cluster) const;
};

struct Setting {
  const Card& card;
  int megahertz;
  Placement placement;
  LaunchLocality locality;
  std::uint64_t l1_bytes;
  bool is_first_launch;  // Of its kernel.
};

/// Issues each warp's machine code along its traced path, as a card's schedulers would. A wait ends
/// when the arrivals that ended it in the trace have happened here.
History replay(MachineCode& kernel, const Trace& trace, const Setting& setting);

}  // namespace sim::profile
