#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "sim/machine/cluster.hpp"

namespace sim {

/// Generic addresses reach the other spaces through windows above any host address.
inline constexpr int kWindowShift = 56;

constexpr std::uint64_t window_of(Space space) {
  switch (space) {
    case Space::shared:
    case Space::shared_cluster: return std::uint64_t{1} << kWindowShift;
    case Space::local: return std::uint64_t{2} << kWindowShift;
    case Space::param: return std::uint64_t{3} << kWindowShift;
    default: return 0;
  }
}

constexpr Space space_of(std::uint64_t generic_address) {
  for (const Space space : {Space::shared_cluster, Space::local, Space::param}) {
    if (generic_address >> kWindowShift == window_of(space) >> kWindowShift) return space;
  }
  return Space::global;
}

/// An operand of the form [base + offset].
struct AddressOperand {
  std::int32_t arg = 0;
  Space space = Space::generic;
  std::int64_t offset = 0;

  [[nodiscard]] std::uint64_t value(Warp& warp, const Op& op, int lane) const {
    return warp.bits(op.args[arg], lane) + offset;
  }
};

/// Bytes that have been checked to exist.
struct Target {
  std::byte* data = nullptr;
  Space space = Space::global;  // global, shared, local or param
  Cta* cta = nullptr;           // The owner of shared memory.
  std::uint64_t address = 0;    // In that space, without a rank.

  [[nodiscard]] Range range(std::uint64_t bytes) const {
    return {.space = space,
            .cta = cta == nullptr ? 0 : cta->rank(),
            .begin = address,
            .end = address + bytes};
  }

  /// Global memory goes through the cluster's store buffer, so these two take the place of `data`
  /// for any access that may run during a round.
  void read(Cluster& cluster, void* to, std::uint64_t bytes) const {
    if (space == Space::global && cluster.stores().may_hold(address, bytes))
      return cluster.stores().read(address, static_cast<std::byte*>(to), bytes);
    std::memcpy(to, data, bytes);
  }
  void write(Cluster& cluster, const void* from, std::uint64_t bytes) const {
    if (space == Space::global)
      return cluster.stores().write(address, static_cast<const std::byte*>(from), bytes);
    std::memcpy(data, from, bytes);
  }

  /// The same bytes of another CTA's shared memory.
  [[nodiscard]] Target in(Cta& other, std::uint64_t bytes) const {
    return {.data = other.shared(address, bytes),
            .space = Space::shared,
            .cta = &other,
            .address = address};
  }
};

/// Finds a lane's bytes. Throws a Fault if they are out of bounds or misaligned.
Target resolve(Warp& warp, int lane, Space space, std::uint64_t address, std::uint64_t bytes,
               std::uint64_t alignment);

inline Target resolve(Warp& warp, const Op& op, int lane, const AddressOperand& operand,
                      std::uint64_t bytes, std::uint64_t alignment) {
  return resolve(warp, lane, operand.space, operand.value(warp, op, lane), bytes, alignment);
}

/// Whether an access that other clusters may watch reaches global memory while they are running.
inline bool must_run_between_rounds(Warp& warp, const Op& op, const AddressOperand& operand) {
  if (warp.cluster().between_rounds() != nullptr) return false;
  for (const int lane : warp.lanes()) {
    if ((operand.space == Space::generic ? space_of(operand.value(warp, op, lane))
                                         : operand.space) == Space::global)
      return true;
  }
  return false;
}

/// Collects the ranges that one op touches, and tells the observers.
class AccessLog {
 public:
  AccessLog(const Site& site, Access::Kind kind, Proxy proxy = Proxy::generic,
            AsyncId operation = 0)
      : access_{.site = site, .kind = kind, .proxy = proxy, .ranges = {}, .operation = operation} {
    ranges().clear();
  }

  AccessLog(const Operation& operation, Access::Kind kind, Proxy proxy, const View& view = {})
      : AccessLog(operation.site, kind, proxy, operation.id) {
    as(view);
  }

  AccessLog& as(const View& view) {
    access_.view = view;
    return *this;
  }

  [[nodiscard]] bool wants(Space space) const {
    return access_.site.warp->cluster().is_watched(space);
  }

  /// One lane's bytes. A store also gives its `values`, which must last until publish().
  AccessLog& add(Range range, int lane, bool unchanged = false, const std::byte* values = nullptr) {
    range.threads = lane_bit(lane);
    range.unchanged = unchanged;
    range.values = values;
    return add(range);
  }

  AccessLog& add(const Range& range) {
    if (!wants(range.space)) return *this;
    if (ranges().empty() || !absorb(ranges().back(), range)) ranges().push_back(range);
    return *this;
  }

  void publish() {
    access_.ranges = ranges();
    if (!ranges().empty()) access_.site.warp->cluster().notify(&Observer::on_access, access_);
  }

  /// Tells the observers that the ranges are flags, accessed with this order.
  void announce(Sync::Kind kind, MemoryOrder order) const {
    if (ranges().empty()) return;
    access_.site.warp->cluster().notify(
        &Observer::on_sync,
        Sync{.site = access_.site, .kind = kind, .order = order, .flags = ranges()});
  }

 private:
  static bool absorb(Range& last, const Range& next) {
    const bool repeats = last.begin == next.begin && last.end == next.end;
    const bool extends = last.threads == next.threads && next.values == nullptr &&
                         last.begin <= next.begin && next.begin <= last.end;
    if ((!repeats && !extends) || next.space == Space::tensor || last.space != next.space ||
        last.cta != next.cta)
      return false;
    if (next.values != nullptr && std::memcmp(last.values, next.values, next.end - next.begin) != 0)
      return false;
    last.end = std::max(last.end, next.end);
    last.unchanged &= next.unchanged;
    last.threads |= next.threads;
    return true;
  }

  [[nodiscard]] std::vector<Range>& ranges() const { return access_.site.warp->ranges; }

  Access access_;
};

}  // namespace sim
