#include "sim/check/global/global_log.hpp"

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

constexpr std::size_t kRecentAccesses = 64;
constexpr std::size_t kRecentReads = 512;
constexpr std::uint64_t kGathersPerLaunch = 1 << 17;
constexpr std::uint64_t kGathersPerCluster = 64;

std::size_t hash(std::uint64_t key, std::size_t buckets) {
  return (key * 0x9E3779B97F4A7C15 >> 40) % buckets;
}

// How many of the first ranges are consecutive lanes' equal shares of one run of bytes in a
// granule.
std::size_t coalesced_lanes(std::span<const Range> ranges) {
  const Range& first = ranges.front();
  const std::uint64_t size = first.end - first.begin;
  const std::uint64_t granule_end = first.begin - first.begin % kGranuleBytes + kGranuleBytes;
  if (first.threads != lane_bit(first_lane(first.threads) % kWarpLanes)) return 1;
  std::size_t count = 1;
  for (; count < ranges.size(); ++count) {
    const Range& last = ranges[count - 1];
    const Range& next = ranges[count];
    if (next.begin != last.end || next.end != last.end + size || next.end > granule_end ||
        next.threads != last.threads << 1 || next.space != Space::global)
      break;
  }
  return count;
}

}  // namespace

GlobalLog::GlobalLog(Cluster& cluster, Ordering& ordering, Sink& sink)
    : cluster_(cluster),
      ordering_(ordering),
      sink_(sink),
      record_(std::make_shared<ClusterRecord>(
          ClusterRecord{.index = cluster.index(), .lane_groups = ordering.lane_groups()})),
      recent_accesses_(kRecentAccesses),
      recent_reads_(kRecentReads) {
  sink_.attach(cluster.index(), this);
}

GlobalLog::~GlobalLog() { sink_.detach(record_->index); }

void GlobalLog::flush() {
  for (const Entry& entry : entries_) {
    sink_.apply(cluster_, accesses_[entry.access], entry.piece,
                entry.values == kNoValues ? nullptr : values_[entry.values].data());
  }
  accesses_.clear();
  entries_.clear();
  values_.clear();
}

std::uint32_t GlobalLog::intern(const Access& access, const Range& first) {
  const Warp& warp = *access.site.warp;
  const Interval interval = ordering_.interval(access);
  Snapshot clock = ordering_.snapshot(warp);
  Snapshot lagging = ordering_.lagging_clock(warp, access.site.lanes);
  const bool follows_trigger = (triggered_ctas_ >> access.site.cta() & 1) != 0;

  std::uint32_t& recent = recent_accesses_[warp.pc(*access.site.op) % kRecentAccesses];
  if (recent < accesses_.size() && access.operation == 0 && !access.view.is_strong) {
    const GlobalAccess& known = accesses_[recent];
    if (known.clock == clock && known.lagging_clock == lagging &&
        &known.record->op() == access.site.op && known.record->site.lanes == access.site.lanes &&
        known.record->kind == access.kind && known.record->follows_trigger == follows_trigger)
      return recent;
  }

  const bool is_polled = access.view.is_strong && access.operation == 0;
  const auto acquires = map_acquires_.find({access.site.cta(), first.begin});
  GlobalRecord record{
      .site = access.site.saved(),
      .cluster = record_,
      .rank = access.site.cta(),
      .interval = interval,
      .kind = access.kind,
      .proxy = access.proxy,
      .role = access.view.role,
      .is_strong = access.view.is_strong,
      .scope = access.view.scope,
      .caching = access.view.caching,
      .observes = std::exchange(observing_op_, nullptr) == access.site.op,
      .precedes_wait = cluster_.launch().is_dependent && !clock->covers(Ordering::kPreviousGrid),
      .follows_trigger = follows_trigger,
      .acquired_launch = clock->at(Ordering::kEarlierLaunches),
      .serial = is_polled ? sink_.next_serial() : UINT64_MAX};
  accesses_.push_back(
      {.record = share(std::move(record)),
       .clock = std::move(clock),
       .lagging_clock = std::move(lagging),
       .map_acquires = acquires == map_acquires_.end() ? nullptr : acquires->second});
  return recent = static_cast<std::uint32_t>(accesses_.size() - 1);
}

// A gather costs many times as much to remember as to run, and nearly always reads an input. So an
// instruction's gathers from pages that the launch has not written are logged only up to a limit.
// Coalesced loads, copies and all writes are always logged.
bool GlobalLog::is_past_sample(const Access& access) {
  const auto is_apart = [](const Range& a, const Range& b) { return a.end != b.begin; };
  if (access.kind != Access::Kind::read || access.operation != 0 || access.view.is_strong ||
      access.ranges.size() < kWarpLanes / 4 || !is_apart(access.ranges[0], access.ranges[1]))
    return false;
  const std::uint64_t limit =
      std::max(kGathersPerCluster, kGathersPerLaunch / volume(cluster_.launch().clusters()));
  std::uint64_t& logged = gathered_[access.site.op];
  return std::exchange(logged, logged + access.ranges.size()) >= limit &&
         std::ranges::none_of(access.ranges, [&](const Range& range) {
           return sink_.has_written_near(range.begin);
         });
}

// `ranges` is one range of any size, or coalesced lanes.
void GlobalLog::add_entries(std::uint32_t access, std::span<const Range> ranges, bool stores) {
  const Range& first = ranges.front();
  LaneMap lanes{.lanes = first.threads};
  if (ranges.size() > 1) {
    lanes = {.lanes = 2 * ranges.back().threads - first.threads,
             .stride = static_cast<std::uint8_t>(first.end - first.begin),
             .origin = static_cast<std::uint8_t>(first.begin % kGranuleBytes)};
  }
  for (std::uint64_t at = first.begin, end = 0; at < ranges.back().end; at = end) {
    const std::uint64_t granule = at - at % kGranuleBytes;
    end = std::min(ranges.back().end, granule + kGranuleBytes);
    entries_.push_back(
        {.piece = {.granule = granule, .mask = byte_mask(at - granule, end - at), .lanes = lanes},
         .access = access});
    if (!stores || first.values == nullptr) continue;
    entries_.back().values = static_cast<std::uint32_t>(values_.size());
    auto& values = values_.emplace_back();
    for (const Range& range : ranges) {
      const std::uint64_t from = std::max(at, range.begin);
      std::memcpy(&values[from - granule], range.values + (from - range.begin),
                  std::min(end, range.end) - from);
    }
  }
}

void GlobalLog::on_access(const Access& access) {
  const auto first = std::ranges::find(access.ranges, Space::global, &Range::space);
  if (first == access.ranges.end() || is_past_sample(access)) return;
  const std::uint32_t index = intern(access, *first);
  const std::size_t entries_before = entries_.size();
  for (std::span<const Range> rest(first, access.ranges.end()); !rest.empty();) {
    const bool is_global = rest.front().space == Space::global;
    const std::size_t count = is_global ? coalesced_lanes(rest) : 1;
    if (is_global) add_entries(index, rest.first(count), access.kind == Access::Kind::write);
    rest = rest.subspan(count);
  }
  if (access.kind == Access::Kind::read && access.operation == 0) merge_reads(entries_before);
  if (cluster_.between_rounds() != nullptr) flush();
}

// Folds new reads into earlier entries of the same access, granule and lanes. The warp has not
// synchronised in between, so moving a read earlier changes no verdict.
void GlobalLog::merge_reads(std::size_t first) {
  std::size_t kept = first;
  for (std::size_t i = first; i < entries_.size(); ++i) {
    const Entry entry = entries_[i];
    std::uint32_t& recent = recent_reads_[hash(
        entry.piece.granule + entry.access + entry.piece.lanes.lanes, kRecentReads)];
    if (recent < kept && entries_[recent].access == entry.access &&
        entries_[recent].piece.granule == entry.piece.granule &&
        entries_[recent].piece.lanes == entry.piece.lanes) {
      entries_[recent].piece.mask |= entry.piece.mask;
    } else {
      recent = static_cast<std::uint32_t>(kept);
      entries_[kept++] = entry;
    }
  }
  entries_.resize(kept);
}

void GlobalLog::trigger(int cta, const VectorClock& clock) {
  if ((triggered_ctas_ >> cta & 1) == 0 && clock.covers(Ordering::kPreviousGrid))
    sink_.note_trigger_after_wait();
  triggered_ctas_ |= 1U << cta;
}

void GlobalLog::on_cta_exit(const Cta& cta) { trigger(cta.rank(), ordering_.at_exit(cta.rank())); }

void GlobalLog::on_sync(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  if (sync.kind == Sync::Kind::launch_dependents) {
    trigger(sync.site.cta(), ordering_.clock(warp));
  } else if (sync.kind == Sync::Kind::tensor_map_acquire) {
    Snapshot& acquires = map_acquires_[{sync.site.cta(), sync.object}];
    VectorClock all = ordering_.clock(warp);
    if (acquires) all.join(*acquires);
    acquires = std::make_shared<const VectorClock>(std::move(all));
  } else if (!sync.flags.empty() && sync.flags.front().space == Space::global) {
    if (sync.kind == Sync::Kind::flag_read) {
      observing_op_ = sync.site.op;
      record_->last_poll = sync.site.saved();
    } else {
      record_->signalled.join(ordering_.clock(warp));
      record_->last_signal = sync.site.saved();
    }
  }
}

}  // namespace sim
