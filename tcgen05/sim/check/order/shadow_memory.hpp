#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sim/check/order/ordering.hpp"

namespace sim {

/// "reads them as an operand", and the like.
std::string describe_access(Access::Kind kind, Role role);

/// A past access to shared or tensor memory.
struct AccessRecord {
  Site site;
  Access::Kind kind = Access::Kind::read;
  Proxy proxy = Proxy::generic;
  View view;
  Interval interval;

  [[nodiscard]] bool writes() const { return kind != Access::Kind::read; }
  [[nodiscard]] bool reads() const { return kind != Access::Kind::write; }
  /// Its party in a finding: who, where, and what they do.
  [[nodiscard]] Party party(const std::string& when = {}) const;
};

/// An earlier access that overlaps a new one, where at least one of the two writes.
struct Conflict {
  const AccessRecord* earlier = nullptr;
  Range place;                  // Bounds the overlap.
  bool misses_lanes = false;    // The new access is not ordered after each earlier lane.
  bool changes_nothing = true;  // Both store, and the same values.
};

/// A check that compares each access with those before it.
class ConflictCheck {
 public:
  ConflictCheck() = default;
  ConflictCheck(const ConflictCheck&) = delete;
  ConflictCheck& operator=(const ConflictCheck&) = delete;
  virtual ~ConflictCheck() = default;

  virtual void on_conflict(const AccessRecord& /*later*/, const Conflict& /*conflict*/) {}
  /// `place` bounds what a read finds never written, and its `threads` are the lanes that do.
  virtual void on_unwritten(const AccessRecord& /*read*/, const Range& /*place*/) {}
};

/// Remembers the last write of each byte of shared memory and each cell of tensor memory, and each
/// agent's last read since. So its size does not grow with a kernel's length.
class ShadowMemory final : public Observer {
 public:
  ShadowMemory(Cluster& cluster, Ordering& ordering);

  void add(std::unique_ptr<ConflictCheck> check) { checks_.push_back(std::move(check)); }

  [[nodiscard]] bool watches(Space space) const override { return space != Space::global; }
  void on_access(const Access& access) override;

  /// Who last wrote the first byte or cell of `place`; null if nobody did.
  [[nodiscard]] const AccessRecord* last_writer(const Range& place);

 private:
  using Index = std::uint32_t;  // 0 is none.
  using Mask = std::uint16_t;

  /// The part of a granule that an access touched. A granule is 16 bytes, or 16 lanes of a column,
  /// and has a list of marks, the newest first.
  struct Mark {
    Index entry = 0;
    Index next = 0;
    Mask mask = 0;
    LaneMask threads = 0;
  };

  struct Entry {
    AccessRecord record;
    Agent agent = 0;
    std::uint32_t marks = 0;
    std::uint64_t last_conflict_serial = 0;  // Of the last access that conflicted with it,
    std::size_t conflict = 0;                // and the index of that in conflicts_.
  };

  template <class T>
  struct Pool {
    std::vector<T> items{1};
    std::vector<Index> unused;

    Index add(T item);
  };

  /// Calls `visit(head of its list, mask, place)` for each granule of a range.
  void for_each_granule(const Range& range, const auto& visit);
  void visit(Index& head, Mask mask, const Range& range, const auto& place_of);
  void add_conflict(Entry& earlier, const Mark& mark, const Range& range, const Range& place);
  void drop(Index& link);

  Ordering& ordering_;
  std::vector<std::unique_ptr<ConflictCheck>> checks_;
  std::vector<std::vector<Index>> shared_;  // By CTA.
  std::vector<std::vector<Index>> tensor_;
  Pool<Mark> marks_;
  Pool<Entry> entries_;

  // Of the current access.
  std::uint64_t serial_ = 0;
  Index current_ = 0;
  std::vector<Conflict> conflicts_;
  std::optional<Range> unwritten_;
};

/// "lanes 0..31, columns 0..7 of tensor memory", and the like, as a report about `site` says it.
std::string describe(const Range& place, const Site& site);

}  // namespace sim
