#include "sim/check/order/shadow_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

namespace sim {
namespace {

constexpr int kGranule = 16;

// The bits from `begin` to `end` that fall in the granule at `first`.
std::uint16_t mask_of(std::uint64_t first, std::uint64_t begin, std::uint64_t end) {
  const std::uint64_t low = std::max(begin, first) - first;
  const std::uint64_t high = std::min(end, first + kGranule) - first;
  return static_cast<std::uint16_t>((1U << high) - (1U << low));
}

void widen(Range& bounds, const Range& more) {
  if (bounds.cta != more.cta) return;
  bounds.begin = std::min(bounds.begin, more.begin);
  bounds.end = std::max(bounds.end, more.end);
  bounds.lane_begin = std::min(bounds.lane_begin, more.lane_begin);
  bounds.lane_end = std::max(bounds.lane_end, more.lane_end);
}

}  // namespace

std::string describe(const Range& place, int seen_from) {
  const std::string owner = place.cta == seen_from ? "" : fmt::format("rank {}'s ", place.cta);
  if (place.space != Space::tensor)
    return fmt::format("bytes {}..{} of {}shared memory", place.begin, place.end - 1, owner);
  return fmt::format("lanes {}..{}, columns {}..{} of {}tensor memory", place.lane_begin,
                     place.lane_end - 1, place.begin, place.end - 1, owner);
}

Party AccessRecord::party(const std::string& when) const {
  std::string verb = kind == Access::Kind::update ? "updates them"
                     : writes()                   ? "writes them"
                                                  : "reads them";
  if (view.role == Role::freed) verb = "frees them";
  if (view.role == Role::operand) verb += " as an operand";
  if (view.role == Role::side_input) verb += " as scales or metadata";
  if (view.role == Role::accumulator) verb += " as its accumulator";
  return site.party(when.empty() ? verb : when + ", " + verb);
}

template <class T>
ShadowMemory::Index ShadowMemory::Pool<T>::add(T item) {
  if (unused.empty()) {
    items.push_back(std::move(item));
    return static_cast<Index>(items.size() - 1);
  }
  const Index index = unused.back();
  unused.pop_back();
  items[index] = std::move(item);
  return index;
}

ShadowMemory::ShadowMemory(Cluster& cluster, Ordering& ordering,
                           std::vector<std::unique_ptr<ConflictCheck>> checks)
    : ordering_(ordering),
      checks_(std::move(checks)),
      shared_(cluster.ctas().size()),
      tensor_(cluster.ctas().size()) {}

void ShadowMemory::for_each_granule(const Range& range, const auto& visit) {
  if (range.space == Space::shared) {
    std::vector<Index>& heads = shared_[range.cta];
    if (heads.size() * kGranule < range.end) heads.resize(range.end / kGranule + 1);
    for (std::uint64_t first = range.begin / kGranule * kGranule; first < range.end;
         first += kGranule) {
      visit(heads[first / kGranule], mask_of(first, range.begin, range.end), [&](Mask part) {
        return Range{.space = Space::shared,
                     .cta = range.cta,
                     .begin = first + std::countr_zero(part),
                     .end = first + std::bit_width(part)};
      });
    }
    return;
  }
  std::vector<Index>& heads = tensor_[range.cta];
  heads.resize(std::size_t{kTmemLanes} / kGranule * kTmemColumns);
  for (int first = range.lane_begin / kGranule * kGranule; first < range.lane_end;
       first += kGranule) {
    const Mask mask = mask_of(first, range.lane_begin, range.lane_end);
    for (std::uint64_t column = range.begin; column < range.end; ++column) {
      visit(heads[std::size_t{kTmemColumns} * (first / kGranule) + column], mask, [&](Mask part) {
        const int low = std::countr_zero(part);
        return cell_range(range.cta, first + low, static_cast<int>(std::bit_width(part)) - low,
                          column, 1);
      });
    }
  }
}

void ShadowMemory::drop(Index& link) {
  const Index index = std::exchange(link, marks_.items[link].next);
  marks_.unused.push_back(index);
  if (--records_.items[marks_.items[index].record].marks == 0)
    records_.unused.push_back(marks_.items[index].record);
}

void ShadowMemory::meet(Record& earlier, const Mark& mark, const Range& range, const Range& place) {
  if (earlier.met_by != serial_) {
    earlier.met_by = serial_;
    earlier.conflict = conflicts_.size();
    conflicts_.push_back({.earlier = &earlier.record, .place = place});
  }
  Conflict& conflict = conflicts_[earlier.conflict];
  widen(conflict.place, place);
  conflict.by_other_lane |= mark.threads != range.threads;
  conflict.changes_nothing &= range.unchanged && earlier.record.kind == Access::Kind::write;
}

// A read has been judged against the write before it. So a new write that meets the read need not
// meet that write too.
void ShadowMemory::visit(Index& head, Mask mask, const Range& range, const auto& place_of) {
  Record& own = records_.items[current_];
  const bool writes = own.record.writes();
  Mask written = 0;
  Mask shielded = 0;
  for (Index* link = &head; *link != 0;) {
    Mark& mark = marks_.items[*link];
    if (const Mask common = mark.mask & mask; common != 0) {
      Record& earlier = records_.items[mark.record];
      const bool wrote = earlier.record.writes();
      const bool are_strong = own.record.view.is_strong && earlier.record.view.is_strong;
      if (wrote && earlier.record.view.role != Role::freed) written |= common;
      const Mask exposed = wrote && !own.record.reads() ? common & ~shielded : common;
      if ((writes || wrote) && !are_strong && exposed != 0 && mark.record != current_)
        meet(earlier, mark, range, place_of(exposed));
      if (!wrote) shielded |= common;
      const bool repeats = earlier.agent == own.agent && own.agent != 0 && wrote == writes;
      if (repeats || (writes && !are_strong)) mark.mask &= ~mask;
    }
    if (mark.mask == 0) {
      drop(*link);
    } else {
      link = &mark.next;
    }
  }
  if (const Mask missing = mask & ~written; missing != 0 && own.record.reads())
    unwritten_ ? widen(*unwritten_, place_of(missing)) : void(unwritten_ = place_of(missing));
  head = marks_.add({.record = current_, .next = head, .mask = mask, .threads = range.threads});
  ++own.marks;
}

// Records that lose their last mark stay intact until the next access takes their place.
void ShadowMemory::on_access(const Access& access) {
  const auto is_followed = [](const Range& range) {
    return range.space == Space::shared || range.space == Space::tensor;
  };
  if (std::ranges::none_of(access.ranges, is_followed)) return;
  const Interval interval = ordering_.interval(access);
  ++serial_;
  current_ = records_.add({.record = {.site = access.site,
                                      .kind = access.kind,
                                      .proxy = access.proxy,
                                      .view = access.view,
                                      .interval = interval,
                                      .reconvergences = access.site.warp->reconvergences()},
                           .agent = interval.end().agent,
                           .marks = 1});
  conflicts_.clear();
  unwritten_.reset();
  for (const Range& range : access.ranges) {
    if (!is_followed(range)) continue;
    for_each_granule(range, [&](Index& head, Mask mask, const auto& place_of) {
      visit(head, mask, range, place_of);
    });
  }
  Record& own = records_.items[current_];
  for (const auto& check : checks_) {
    for (const Conflict& conflict : conflicts_) check->on_conflict(own.record, conflict);
    if (unwritten_) check->on_unwritten(own.record, *unwritten_);
  }
  if (--own.marks == 0) records_.unused.push_back(current_);
}

const AccessRecord* ShadowMemory::last_writer(const Range& place) {
  const AccessRecord* writer = nullptr;
  for_each_granule(place, [&](Index head, Mask mask, const auto&) {
    for (Index index = head; index != 0 && writer == nullptr; index = marks_.items[index].next) {
      const AccessRecord& record = records_.items[marks_.items[index].record].record;
      if ((marks_.items[index].mask & mask) != 0 && record.writes()) writer = &record;
    }
  });
  return writer;
}

}  // namespace sim
