#pragma once

#include <functional>
#include <unordered_map>

#include "sim/check/global/global_access.hpp"

namespace sim {

/// Remembers a launch's accesses to global memory: for each byte, the last write and a few reads
/// since. So its size grows with the bytes touched, and not with the accesses.
class GlobalShadow {
 public:
  using OnConflict = std::function<void(const GlobalConflict&)>;

  /// `values` has the granule's 64 bytes for a store whose values are known, and is otherwise null.
  void apply(const GlobalAccess& access, const Piece& piece, const std::byte* values,
             const OnConflict& on_conflict);

  /// Visits all that is remembered, in the order of addresses.
  void for_each(
      const std::function<void(const GlobalRecord&, std::uint64_t granule, ByteMask)>& visit) const;

 private:
  static constexpr std::uint64_t kPageBytes = 1024;

  struct Mark {
    SharedRecord record;
    ByteMask mask;
    LaneMap lanes;
  };
  using Marks = std::vector<Mark>;  // The oldest first.

  struct StrongMarks {
    Marks reads;
    Marks writes;
    bool has_narrow_scope = false;
  };

  struct Cell {
    Marks reads;
    Marks writes;  // A byte has several only if they stored the same value.
    std::unique_ptr<StrongMarks> strong;
    ByteMask has_value = 0;
    ByteMask lost_writers = 0;  // Too many threads have stored the same value to remember them all.
  };

  struct Page {
    std::array<Cell, kPageBytes / kGranuleBytes> cells;
    std::unique_ptr<std::array<std::byte, kPageBytes>> values;  // Null until it is written.
  };

  class Visit;

  std::unordered_map<std::uint64_t, Page> pages_;
  std::uint64_t last_number_ = 0;
  Page* last_page_ = nullptr;
};

}  // namespace sim
