#include "sim/check/global/global_shadow.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

namespace sim {
namespace {

// How many unordered accesses of one kind are kept for a byte. Most reads are of pages that the
// launch never writes, where nothing can conflict with them, and so fewer are kept there. So too
// for atomics, which come in crowds.
constexpr std::size_t kFewMarks = 3;
constexpr std::size_t kManyMarks = 16;

// Counts, for each byte of a granule, how many masks have had it, up to a limit.
template <std::size_t kLimit>
class ByteCounts {
 public:
  /// Returns whether any of the bytes was still below the limit.
  bool add(ByteMask mask) {
    const bool has_room = (mask & ~at_least_.back()) != 0;
    for (ByteMask& bytes : at_least_) mask &= std::exchange(bytes, bytes | mask);
    return has_room;
  }

 private:
  std::array<ByteMask, kLimit> at_least_{};
};

ByteMask equal_bytes(const std::byte* a, const std::byte* b, ByteMask among) {
  ByteMask equal = 0;
  for_each_run(among, [&](int first, int count) {
    for (int i = first; i < first + count; ++i) equal |= ByteMask{a[i] == b[i] ? 1U : 0U} << i;
  });
  return equal;
}

}  // namespace

/// One piece's visit to its cell.
class GlobalShadow::Visit {
 public:
  Visit(const GlobalAccess& access, const Piece& piece, Page& page, const OnConflict& on_conflict)
      : access_(access),
        own_(*access.record),
        piece_(piece),
        page_(page),
        cell_(page.cells[piece.granule % kPageBytes / kGranuleBytes]),
        on_conflict_(on_conflict) {}

  void read() {
    // Where several threads stored the same value, it is enough to follow one of them.
    ByteMask followed = cell_.lost_writers;
    for (const Mark& mark : cell_.writes) {
      if ((mark.mask & piece_.mask) == 0 || !access_.follows(*mark.record)) continue;
      followed |= mark.mask;
      report(mark, piece_.mask);
    }
    report_all(cell_.writes, piece_.mask & ~followed);
    if (checks_strong()) report_all(cell_.strong->writes, piece_.mask);
    add(own_.is_strong ? strong().reads : cell_.reads);
  }

  void write(const std::byte* values) {
    if (!page_.values) page_.values = std::make_unique<std::array<std::byte, kPageBytes>>();
    std::byte* stored = &(*page_.values)[piece_.granule % kPageBytes];
    const ByteMask same =
        values == nullptr ? 0 : equal_bytes(stored, values, piece_.mask & cell_.has_value);
    // Racing with a store of the same value does no harm, to that store or to its readers.
    ByteMask repeated = same & cell_.lost_writers;
    const auto find_repeats = [&](const Marks& writes) {
      for (const Mark& mark : writes) {
        if ((mark.mask & same) != 0 && !access_.follows(*mark.record)) repeated |= mark.mask & same;
      }
    };
    if (same != 0) find_repeats(cell_.writes);
    if (same != 0 && cell_.strong) find_repeats(cell_.strong->writes);
    const ByteMask changed = piece_.mask & ~repeated;

    report_all(cell_.writes, piece_.mask & ~same);
    report_all(cell_.reads, changed);
    if (checks_strong()) {
      report_all(cell_.strong->writes, piece_.mask & ~same);
      report_all(cell_.strong->reads, changed);
    }

    if (own_.is_strong) {
      add(strong().writes);
    } else {
      erase(changed);
      cell_.lost_writers = (cell_.lost_writers & ~changed) | add(cell_.writes);
    }
    cell_.has_value =
        values == nullptr ? cell_.has_value & ~piece_.mask : cell_.has_value | piece_.mask;
    if (values != nullptr) {
      for_each_run(piece_.mask, [&](int first, int count) {
        std::memcpy(stored + first, values + first, count);
      });
    }
  }

 private:
  // Strong accesses race with each other only if a scope is too narrow.
  [[nodiscard]] bool checks_strong() const {
    return cell_.strong &&
           (!own_.is_strong || own_.scope != Scope::gpu || cell_.strong->has_narrow_scope);
  }

  StrongMarks& strong() {
    if (!cell_.strong) cell_.strong = std::make_unique<StrongMarks>();
    cell_.strong->has_narrow_scope |= own_.scope != Scope::gpu;
    return *cell_.strong;
  }

  [[nodiscard]] bool is_observed(const GlobalRecord& earlier, ByteMask bytes) const {
    const auto observes = [&](const Mark& mark) {
      const GlobalRecord& later = *mark.record;
      return later.observes && later.serial >= earlier.serial && (mark.mask & bytes) != 0 &&
             access_.follows(later);
    };
    return earlier.is_strong && earlier.writes() && !own_.is_strong &&
           (std::ranges::any_of(cell_.strong->writes, observes) ||
            std::ranges::any_of(cell_.strong->reads, observes));
  }

  void report(const Mark& mark, ByteMask among) const {
    const ByteMask bytes = mark.mask & among;
    if (bytes == 0) return;
    on_conflict_({.earlier = *mark.record,
                  .earlier_lanes = mark.lanes,
                  .overlap = {.granule = piece_.granule, .mask = bytes, .lanes = piece_.lanes},
                  .is_observed = is_observed(*mark.record, bytes)});
  }

  void report_all(const Marks& marks, ByteMask among) const {
    for (const Mark& mark : marks) report(mark, among);
  }

  // Whatever races with what a weak write replaces also races with that write, or has been
  // reported.
  void erase(ByteMask bytes) {
    const auto erase_from = [&](Marks& marks) {
      for (Mark& mark : marks) mark.mask &= ~bytes;
      std::erase_if(marks, [](const Mark& mark) { return mark.mask == 0; });
    };
    erase_from(cell_.reads);
    erase_from(cell_.writes);
    if (!cell_.strong) return;
    erase_from(cell_.strong->reads);
    erase_from(cell_.strong->writes);
  }

  // Returns the bytes of the marks that had to make room.
  ByteMask add(Marks& marks) const {
    if (!marks.empty() && marks.back().lanes == piece_.lanes) {
      Mark& last = marks.back();
      if (last.record == access_.record) {
        last.mask |= piece_.mask;
        return 0;
      }
      if (last.mask == piece_.mask && last.record->is_by_warp_of(own_) &&
          !last.record->interval.completion && last.record->observes == own_.observes)
        marks.pop_back();
    }
    ByteMask lost = 0;
    if (marks.size() == marks.capacity())
      lost = page_.values && !own_.is_strong ? prune<kManyMarks>(marks) : prune<kFewMarks>(marks);
    marks.push_back({.record = access_.record, .mask = piece_.mask, .lanes = piece_.lanes});
    return lost;
  }

  // Keeps each byte's newest marks, and the newest one of another cluster, which a barrier among
  // the newest would not order.
  template <std::size_t kLimit>
  ByteMask prune(Marks& marks) const {
    if (marks.size() <= 2 * kLimit) return 0;
    ByteCounts<kLimit> all;
    ByteCounts<1> foreign;
    const ClusterRecord* newest = marks.back().record->cluster.get();
    ByteMask lost = 0;
    for (Mark& mark : std::views::reverse(marks)) {
      const bool is_foreign = mark.record->cluster.get() != newest && foreign.add(mark.mask);
      if (!all.add(mark.mask) && !is_foreign) lost |= std::exchange(mark.mask, 0);
    }
    std::erase_if(marks, [](const Mark& mark) { return mark.mask == 0; });
    // Atomics come back to a few addresses again and again, so more room there spares time.
    marks.reserve((own_.is_strong ? 8 : 2) * marks.size());
    return lost;
  }

  const GlobalAccess& access_;
  const GlobalRecord& own_;
  const Piece& piece_;
  Page& page_;
  Cell& cell_;
  const OnConflict& on_conflict_;
};

void GlobalShadow::apply(const GlobalAccess& access, const Piece& piece, const std::byte* values,
                         const OnConflict& on_conflict) {
  const std::uint64_t number = piece.granule / kPageBytes;
  if (std::exchange(last_number_, number) != number || last_page_ == nullptr)
    last_page_ = &pages_[number];
  Visit visit(access, piece, *last_page_, on_conflict);
  access.record->writes() ? visit.write(values) : visit.read();
}

void GlobalShadow::for_each(
    const std::function<void(const GlobalRecord&, std::uint64_t, ByteMask)>& visit) const {
  std::vector<std::pair<std::uint64_t, const Page*>> pages;
  pages.reserve(pages_.size());
  for (const auto& [number, page] : pages_) pages.emplace_back(number * kPageBytes, &page);
  std::ranges::sort(pages);
  for (auto [granule, page] : pages) {
    const auto visit_all = [&, &at = granule](const Marks& marks) {
      for (const Mark& mark : marks) visit(*mark.record, at, mark.mask);
    };
    for (const Cell& cell : page->cells) {
      visit_all(cell.reads);
      visit_all(cell.writes);
      if (cell.strong) {
        visit_all(cell.strong->reads);
        visit_all(cell.strong->writes);
      }
      granule += kGranuleBytes;
    }
  }
}

}  // namespace sim
