#include "sim/check/order/history.hpp"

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

Party Deed::party(const std::string& when) const {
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
History::Index History::Pool<T>::add(T item) {
  if (unused.empty()) {
    items.push_back(std::move(item));
    return static_cast<Index>(items.size() - 1);
  }
  const Index index = unused.back();
  unused.pop_back();
  items[index] = std::move(item);
  return index;
}

History::History(Cluster& cluster, Ordering& ordering, std::vector<std::unique_ptr<Judge>> judges)
    : ordering_(ordering),
      judges_(std::move(judges)),
      shared_(cluster.ctas().size()),
      tensor_(cluster.ctas().size()) {}

void History::for_each_granule(const Range& range, const auto& visit) {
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

void History::drop(Index& link) {
  const Index index = std::exchange(link, marks_.items[link].next);
  marks_.unused.push_back(index);
  if (--records_.items[marks_.items[index].deed].marks == 0)
    records_.unused.push_back(marks_.items[index].deed);
}

void History::meet(Record& earlier, const Mark& mark, const Range& range, const Range& place) {
  if (earlier.met_by != serial_) {
    earlier.met_by = serial_;
    earlier.encounter = encounters_.size();
    encounters_.push_back({.earlier = &earlier.deed, .place = place});
  }
  Encounter& encounter = encounters_[earlier.encounter];
  widen(encounter.place, place);
  encounter.by_other_lane |= mark.thread != range.thread;
  encounter.changes_nothing &= range.unchanged && earlier.deed.kind == Access::Kind::write;
}

// A read has been judged against the write before it. So a new write that meets the read need not
// meet that write too.
void History::visit(Index& head, Mask mask, const Range& range, const auto& place_of) {
  Record& own = records_.items[current_];
  const bool writes = own.deed.writes();
  Mask written = 0;
  Mask shielded = 0;
  for (Index* link = &head; *link != 0;) {
    Mark& mark = marks_.items[*link];
    if (const Mask common = mark.mask & mask; common != 0) {
      Record& earlier = records_.items[mark.deed];
      const bool wrote = earlier.deed.writes();
      const bool are_strong = own.deed.view.is_strong && earlier.deed.view.is_strong;
      if (wrote && earlier.deed.view.role != Role::freed) written |= common;
      const Mask exposed = wrote && !own.deed.reads() ? common & ~shielded : common;
      if ((writes || wrote) && !are_strong && exposed != 0 && mark.deed != current_)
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
  if (const Mask missing = mask & ~written; missing != 0 && own.deed.reads())
    unwritten_ ? widen(*unwritten_, place_of(missing)) : void(unwritten_ = place_of(missing));
  head = marks_.add({.deed = current_,
                     .next = head,
                     .mask = mask,
                     .thread = static_cast<std::int8_t>(range.thread)});
  ++own.marks;
}

// Records that lose their last mark stay intact until the next access takes their place.
void History::on_access(const Access& access) {
  const auto is_followed = [](const Range& range) {
    return range.space == Space::shared || range.space == Space::tensor;
  };
  if (std::ranges::none_of(access.ranges, is_followed)) return;
  const Moment moment = ordering_.moment(access);
  ++serial_;
  current_ = records_.add({.deed = {.site = access.site,
                                    .kind = access.kind,
                                    .proxy = access.proxy,
                                    .view = access.view,
                                    .moment = moment,
                                    .meetings = access.site.warp->meetings()},
                           .agent = moment.end().agent,
                           .marks = 1});
  encounters_.clear();
  unwritten_.reset();
  for (const Range& range : access.ranges) {
    if (!is_followed(range)) continue;
    for_each_granule(range, [&](Index& head, Mask mask, const auto& place_of) {
      visit(head, mask, range, place_of);
    });
  }
  Record& own = records_.items[current_];
  for (const auto& judge : judges_) {
    for (const Encounter& encounter : encounters_) judge->on_encounter(own.deed, encounter);
    if (unwritten_) judge->on_unwritten(own.deed, *unwritten_);
  }
  if (--own.marks == 0) records_.unused.push_back(current_);
}

const Deed* History::last_writer(const Range& place) {
  const Deed* writer = nullptr;
  for_each_granule(place, [&](Index head, Mask mask, const auto&) {
    for (Index index = head; index != 0 && writer == nullptr; index = marks_.items[index].next) {
      const Deed& deed = records_.items[marks_.items[index].deed].deed;
      if ((marks_.items[index].mask & mask) != 0 && deed.writes()) writer = &deed;
    }
  });
  return writer;
}

}  // namespace sim
