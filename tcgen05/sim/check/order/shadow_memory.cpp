#include "sim/check/order/shadow_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "sim/check/order/names.hpp"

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
  bounds.threads |= more.threads;
  bounds.begin = std::min(bounds.begin, more.begin);
  bounds.end = std::max(bounds.end, more.end);
  bounds.lane_begin = std::min(bounds.lane_begin, more.lane_begin);
  bounds.lane_end = std::max(bounds.lane_end, more.lane_end);
}

}  // namespace

std::string describe(const Range& place, const Site& site) {
  const std::string owner = place.cta == site.cta() ? "" : fmt::format("rank {}'s ", place.cta);
  if (place.space != Space::tensor) {
    return fmt::format("{} bytes at {}{}", place.end - place.begin, owner,
                       name_shared(site.warp->cluster().program(), place.begin));
  }
  return fmt::format("lanes {}..{}, columns {}..{} of {}tensor memory", place.lane_begin,
                     place.lane_end - 1, place.begin, place.end - 1, owner);
}

std::string describe_access(Access::Kind kind, Role role) {
  std::string verb = kind == Access::Kind::update  ? "updates them"
                     : kind == Access::Kind::write ? "writes them"
                                                   : "reads them";
  if (role == Role::freed) verb = "frees them";
  if (role == Role::operand) verb += " as an operand";
  if (role == Role::side_input) verb += " as scales or metadata";
  if (role == Role::accumulator) verb += " as its accumulator";
  if (role == Role::tensor_map) verb += " as a tensor map";
  return verb;
}

Party AccessRecord::party(const std::string& when) const {
  return site.party((when.empty() ? "" : when + ", ") + describe_access(kind, view.role));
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

ShadowMemory::ShadowMemory(Cluster& cluster, Ordering& ordering)
    : ordering_(ordering), shared_(cluster.ctas().size()), tensor_(cluster.ctas().size()) {}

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
  if (--entries_.items[marks_.items[index].entry].marks == 0)
    entries_.unused.push_back(marks_.items[index].entry);
}

void ShadowMemory::add_conflict(Entry& earlier, const Mark& mark, const Range& range,
                                const Range& place) {
  if (std::exchange(earlier.last_conflict_serial, serial_) != serial_) {
    earlier.conflict = conflicts_.size();
    conflicts_.push_back({.earlier = &earlier.record, .place = place});
  }
  Conflict& conflict = conflicts_[earlier.conflict];
  widen(conflict.place, place);
  conflict.changes_nothing &= range.unchanged && earlier.record.kind == Access::Kind::write;
  if (mark.threads == 0 || conflict.misses_lanes) return;
  const Site& site = entries_.items[current_].record.site;
  const LaneMask asking = site.warp != earlier.record.site.warp ? 0
                          : range.threads == 0                  ? site.lanes
                                                                : range.threads;
  const LaneMask lanes = lanes_to_order(mark.threads, earlier.record.writes(), asking);
  conflict.misses_lanes = !ordering_.lane_groups()->covers(
      ordering_.clock(*site.warp), earlier.record.interval.end(), lanes, asking);
}

// Each read has been checked against the write before it. So a new write that conflicts with the
// read need not be checked against that write too.
void ShadowMemory::visit(Index& head, Mask mask, const Range& range, const auto& place_of) {
  Entry& own = entries_.items[current_];
  const bool writes = own.record.writes();
  const bool is_strong = own.record.view.is_strong;
  LaneMask threads = range.threads;
  Mask written = 0;
  Mask read_since = 0;
  for (Index* link = &head; *link != 0;) {
    Mark& mark = marks_.items[*link];
    if (const Mask common = mark.mask & mask; common != 0) {
      Entry& earlier = entries_.items[mark.entry];
      const bool wrote = earlier.record.writes();
      const bool was_strong = earlier.record.view.is_strong;
      const bool is_own = mark.entry == current_;
      if (wrote && earlier.record.view.role != Role::freed) written |= common;
      const Mask exposed = wrote && !own.record.reads() ? common & ~read_since : common;
      const bool collides = range.values != nullptr && !range.unchanged;
      if ((writes || wrote) && !(is_strong && was_strong) && exposed != 0 && (!is_own || collides))
        add_conflict(earlier, mark, range, place_of(exposed));
      if (is_own && !collides && mark.mask == mask) threads |= mark.threads;
      if (!wrote) read_since |= common;
      // A strong access must not hide a weak one, with which other strong ones still race.
      const bool repeats = earlier.agent == own.agent && own.agent != 0 && wrote == writes &&
                           (was_strong || !is_strong);
      if (repeats || (writes && !is_strong)) mark.mask &= ~mask;
    }
    if (mark.mask == 0) {
      drop(*link);
    } else {
      link = &mark.next;
    }
  }
  if (const Mask missing = mask & ~written; missing != 0 && own.record.reads()) {
    Range place = place_of(missing);
    place.threads = range.threads;
    unwritten_ ? widen(*unwritten_, place) : void(unwritten_ = place);
  }
  head = marks_.add({.entry = current_, .next = head, .mask = mask, .threads = threads});
  ++own.marks;
}

// An entry that loses its last mark stays intact until the next access reuses it.
void ShadowMemory::on_access(const Access& access) {
  const auto is_on_chip = [](const Range& range) {
    return range.space == Space::shared || range.space == Space::tensor;
  };
  if (std::ranges::none_of(access.ranges, is_on_chip)) return;
  const Interval interval = ordering_.interval(access);
  ++serial_;
  current_ = entries_.add({.record = {.site = access.site,
                                      .kind = access.kind,
                                      .proxy = access.proxy,
                                      .view = access.view,
                                      .interval = interval},
                           .agent = interval.end().agent,
                           .marks = 1});
  conflicts_.clear();
  unwritten_.reset();
  for (const Range& range : access.ranges) {
    if (!is_on_chip(range)) continue;
    for_each_granule(range, [&](Index& head, Mask mask, const auto& place_of) {
      visit(head, mask, range, place_of);
    });
  }
  Entry& own = entries_.items[current_];
  for (const auto& check : checks_) {
    for (const Conflict& conflict : conflicts_) check->on_conflict(own.record, conflict);
    if (unwritten_) check->on_unwritten(own.record, *unwritten_);
  }
  if (--own.marks == 0) entries_.unused.push_back(current_);
}

const AccessRecord* ShadowMemory::last_writer(const Range& place) {
  const AccessRecord* writer = nullptr;
  for_each_granule(place, [&](Index head, Mask mask, const auto&) {
    for (Index index = head; index != 0 && writer == nullptr; index = marks_.items[index].next) {
      const AccessRecord& record = entries_.items[marks_.items[index].entry].record;
      if ((marks_.items[index].mask & mask) != 0 && record.writes()) writer = &record;
    }
  });
  return writer;
}

}  // namespace sim
