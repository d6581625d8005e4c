#pragma once

#include <bit>
#include <memory>
#include <optional>

#include "sim/check/order/ordering.hpp"

// Accesses to global memory, as values that outlive the cluster that made them.
namespace sim {

/// Global memory is checked in granules, with a bit of a ByteMask for each byte.
inline constexpr std::uint64_t kGranuleBytes = 64;
using ByteMask = std::uint64_t;

constexpr ByteMask byte_mask(std::uint64_t first, std::uint64_t count) {
  return ~ByteMask{0} >> (kGranuleBytes - count) << first;
}

/// Calls `visit(first, count)` for each run of set bits.
void for_each_run(ByteMask mask, const auto& visit) {
  while (mask != 0) {
    const int first = std::countr_zero(mask);
    const int count = std::countr_one(mask >> first);
    visit(first, count);
    mask &= ~byte_mask(first, count);
  }
}

/// Which lanes touch which bytes of a granule.
struct LaneMap {
  LaneMask lanes = 0;       // 0 if a unit makes the access.
  std::uint8_t stride = 0;  // If not 0, consecutive lanes each touch so many bytes, from `origin`.
  std::uint8_t origin = 0;

  [[nodiscard]] LaneMask at(int byte) const {
    return stride == 0 ? lanes : lane_bit(first_lane(lanes) + (byte - origin) / stride);
  }
  bool operator==(const LaneMap&) const = default;
};

/// What reports need to know of a cluster, even after it has ended.
struct ClusterRecord {
  std::uint64_t index = 0;
  std::shared_ptr<const LaneGroups> lane_groups{};
  /// The steps that precede one of its strong writes, and the last of those and of its polls. These
  /// order nothing; they only show that the program meant a flag to.
  VectorClock signalled{};
  std::optional<SavedSite> last_signal{};
  std::optional<SavedSite> last_poll{};
};

struct GlobalRecord {
  SavedSite site;
  std::shared_ptr<const ClusterRecord> cluster;
  int rank = 0;
  Interval interval;
  Access::Kind kind = Access::Kind::read;
  Proxy proxy = Proxy::generic;
  Role role = Role::data;
  bool is_strong = false;
  Scope scope = Scope::gpu;
  Caching caching = Caching::l1;
  bool observes = false;  // It is strong, and the thread receives what it finds.
  // As in Footprint::Use.
  bool precedes_wait = false;
  bool follows_trigger = false;
  std::uint32_t acquired_launch = 0;
  std::uint64_t serial = 0;  // Rises with each strong access of the launch.

  [[nodiscard]] bool writes() const { return kind != Access::Kind::read; }
  [[nodiscard]] const Op& op() const { return site.program->ops[site.op]; }
  [[nodiscard]] bool is_by_warp_of(const GlobalRecord& other) const {
    return cluster == other.cluster && interval.issue.agent == other.interval.issue.agent;
  }
};

/// Counts its owners without atomics, which would cost as much as the rest of an access's check. A
/// record has one owner until its cluster's log is flushed, and only one thread does that.
using SharedRecord = std::__shared_ptr<const GlobalRecord, __gnu_cxx::_S_single>;

inline SharedRecord share(GlobalRecord record) {
  return std::__make_shared<const GlobalRecord, __gnu_cxx::_S_single>(std::move(record));
}

/// A new access, with what it is ordered after.
struct GlobalAccess {
  SharedRecord record;
  Snapshot clock;
  Snapshot lagging_clock;  // See Ordering::lagging_clock().
  Snapshot map_acquires;   // For a tensor map's use, the clock of its CTA's fences on that map.

  /// What `of`, a clock of this access's cluster, says of the cluster of `earlier`; or null.
  [[nodiscard]] const VectorClock* view(const VectorClock& of, const GlobalRecord& earlier) const {
    return earlier.cluster == record->cluster ? &of : of.received.find(earlier.cluster->index);
  }
  /// Whether any chain of signals leads here from `earlier`, however weak its fences.
  [[nodiscard]] bool follows(const GlobalRecord& earlier) const {
    const VectorClock* known = view(*clock, earlier);
    return known != nullptr && known->covers(earlier.interval.end());
  }
};

/// The part of an access that lies in one granule.
struct Piece {
  std::uint64_t granule = 0;  // Its address.
  ByteMask mask = 0;
  LaneMap lanes;
};

/// Bytes that an earlier access and a new one share, where at least one of the two writes.
struct GlobalConflict {
  const GlobalRecord& earlier;
  LaneMap earlier_lanes;
  Piece overlap;  // With the new access's lanes.
  /// The earlier access is strong, and one that the new access follows has seen its effect.
  bool is_observed = false;
};

}  // namespace sim
