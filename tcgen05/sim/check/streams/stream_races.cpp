#include "sim/check/streams/stream_races.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

namespace sim {
namespace {

using Use = Footprint::Use;

std::uint64_t hash_of(const Use& use) {
  const std::hash<std::string_view> hash;
  return 4 * hash({reinterpret_cast<const char*>(use.runs.data()),
                   use.runs.size() * sizeof(ByteRun)}) +
         (use.writes ? 2 : 0) + (use.is_strong ? 1 : 0);
}

// Only a kernel's uses come with a party.
Party party_of(const Use& use, const std::string& task) {
  if (!use.party.description.empty()) return use.party;
  return {.description = fmt::format("{}: {} them", task, use.writes ? "writes" : "reads"),
          .stack = {}};
}

std::string name_of(const Task& task) { return task.what + " in " + task.where; }

}  // namespace

std::string StreamRaces::describe(const ByteRun& bytes) const {
  const auto* allocation = memory_.find(bytes.begin, 1);
  if (allocation == nullptr) return "memory that has been freed";
  const std::uint64_t first = bytes.begin - allocation->begin;
  return fmt::format("{} of an allocation of {}",
                     bytes.end - bytes.begin == 1
                         ? fmt::format("byte {}", first)
                         : fmt::format("bytes {}..{}", first, bytes.end - 1 - allocation->begin),
                     allocation->size);
}

bool StreamRaces::reaches_host(const Use& use) const {
  const GlobalMemory::Allocation* allocation = nullptr;
  return std::ranges::any_of(use.runs, [&](const ByteRun& run) {
    if (allocation == nullptr || !allocation->holds(run.begin, 1))
      allocation = memory_.find(run.begin, 1);
    return allocation != nullptr && allocation->is_host_visible();
  });
}

void StreamRaces::compare(const Task& task, const Use& use, std::vector<Finding>& findings) const {
  const std::uint64_t acquired = std::max(use.acquired_launch, queues_[task.queue].acquired_launch);
  for (std::size_t index = 0; index < queues_.size(); ++index) {
    const Queue& queue = queues_[index];
    if (queue.latest <= task.ended[index]) continue;
    for (const Records* records : {&queue.on_device, &queue.on_host}) {
      for (const auto& [hash, earlier] : *records) {
        if (earlier.number <= task.ended[index] || earlier.launch <= acquired ||
            !(use.writes || earlier.use.writes) || (use.is_strong && earlier.use.is_strong))
          continue;
        const auto bytes = first_overlap(earlier.use.runs, use.runs);
        if (!bytes) continue;
        findings.push_back(
            {.rule = "stream-race",
             .message = fmt::format("a race on {}: no event or wait orders {} after {}",
                                    describe(*bytes), name_of(task), earlier.task),
             .parties = {party_of(use, name_of(task)), party_of(earlier.use, earlier.task)},
             .fix = "put both in one stream, or record an event after the earlier one and have the "
                    "other's stream wait for it"});
        return;
      }
    }
  }
}

std::vector<Finding> StreamRaces::add(const Task& task, const Footprint& footprint) {
  if (task.queue >= queues_.size()) queues_.resize(task.queue + 1);
  std::vector<Finding> findings;
  for (const Use& use : footprint.uses) compare(task, use, findings);

  launches_ = std::max(launches_, footprint.launch);
  Queue& queue = queues_[task.queue];
  queue.latest = task.number;
  for (const Use& use : footprint.uses) {
    queue.acquired_launch = std::max(queue.acquired_launch, use.acquired_launch);
    (reaches_host(use) ? queue.on_host : queue.on_device)
        .insert_or_assign(hash_of(use), Record{.use = use,
                                               .task = name_of(task),
                                               .number = task.number,
                                               .launch = footprint.launch == 0 ? launches_ + 1
                                                                               : footprint.launch});
  }
  return findings;
}

// A volatile store reaches the host, but an atomic does so only at system scope.
bool StreamRaces::signals_host(const Footprint& footprint) const {
  return std::ranges::any_of(footprint.uses, [&](const Use& use) {
    const auto has = [&](const char* text) {
      return use.party.description.find(text) != std::string::npos;
    };
    return use.writes && use.is_strong && (has(".sys") || has(".volatile")) && reaches_host(use);
  });
}

void StreamRaces::retire(const QueueClock& ended) {
  for (std::size_t index = 0; index < queues_.size(); ++index) {
    Queue& queue = queues_[index];
    if (std::exchange(queue.retired, ended[index]) == ended[index]) continue;
    const auto has_ended = [&](const auto& entry) { return entry.second.number <= ended[index]; };
    std::erase_if(queue.on_device, has_ended);
    std::erase_if(queue.on_host, has_ended);
  }
}

std::vector<StreamRaces::BusyRun> StreamRaces::busy_runs() const {
  std::vector<BusyRun> busy;
  for (const Queue& queue : queues_) {
    for (const auto& [hash, record] : queue.on_host) {
      // The host may set a flag that a kernel polls.
      if (record.use.is_strong && !record.use.writes) continue;
      for (const ByteRun& run : record.use.runs)
        busy.push_back({.bytes = run, .is_written = record.use.writes});
    }
  }
  return busy;
}

std::optional<Finding> StreamRaces::check_host(std::uint64_t address, bool writes) const {
  const ByteRun byte{.begin = address, .end = address + 1};
  for (const Queue& queue : queues_) {
    for (const auto& [hash, record] : queue.on_host) {
      const bool conflicts = record.use.writes || (writes && !record.use.is_strong);
      if (!conflicts || !first_overlap(record.use.runs, {&byte, 1})) continue;
      return Finding{
          .rule = "host-race",
          .message = fmt::format("the host {} {} before it has waited for {}",
                                 writes ? "writes" : "reads", describe(byte), record.task),
          .parties = {party_of(record.use, record.task)},
          .fix = "synchronise with that stream first, or with an event recorded in it"};
    }
  }
  return std::nullopt;
}

}  // namespace sim
