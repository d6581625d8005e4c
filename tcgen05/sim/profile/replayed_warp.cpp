#include "sim/profile/replayed_warp.hpp"

#include <charconv>

namespace sim::profile {
namespace {

using Event = TracedEvent::Kind;

int columns_of_wgmma(std::string_view mnemonic) {
  constexpr std::string_view kShape = "m64n";
  int n = 0;
  std::from_chars(mnemonic.begin() + mnemonic.find(kShape) + kShape.size(), mnemonic.end(), n);
  return n;
}

// The spans of one unit come in order, and those that touch are joined.
void note_busy(std::vector<BusySpan>& spans, const BusySpan& span) {
  constexpr std::ptrdiff_t kSearched = 8;
  if (span.end <= span.begin) return;
  const auto oldest = spans.rbegin() + std::min(kSearched, std::ssize(spans));
  const auto last = std::find_if(spans.rbegin(), oldest, [&](const BusySpan& each) {
    return each.rank == span.rank && each.unit == span.unit;
  });
  if (last == oldest || last->end < span.begin) return spans.push_back(span);
  last->end = std::max(last->end, span.end);
}

}  // namespace

ReplayedWarp::ReplayedWarp(ReplayedCluster& cluster, std::uint32_t id, int scheduler)
    : cluster_(cluster),
      id_(id),
      scheduler_(scheduler),
      trace_(cluster.trace.warps[history().rank][history().index]),
      sm_(cluster.sms[history().rank]),
      banks_(sm_.banks[scheduler]),
      totals_(cluster.history.totals[history().rank][history().index]),
      path_(cluster.kernel.path_finder.path_of(trace_)),
      access_costs_(access_costs(trace_, *path_, cluster.kernel.code, cluster.kernel.costs,
                                 cluster.history.banks)),
      clock_(history().begin),
      event_time_(clock_) {
  totals_.runs.resize(cluster.kernel.code.size());
  cluster.history.checkpoints += path_->checkpoints;
  cluster.history.lost_checkpoints += path_->lost;
}

double ReplayedWarp::instructions() const {
  double count = 0;
  for (const Stretch stretch : path_->stretches) count += stretch.count;
  return count;
}

Transfer ReplayedWarp::transfer_of(std::uint64_t allocation, double bytes, bool writes) const {
  const auto& known = cluster_.setting.locality.allocations;
  const auto found = known.find(allocation);
  return {.bytes = bytes,
          .writes = writes,
          .locality = found == known.end() ? Locality{} : found->second,
          .active_sms = cluster_.active_sms};
}

ReplayedWarp::Result ReplayedWarp::execute(const Sass& instruction, const Cost& cost, Cycles now) {
  Result result{.time = now + cost.latency,
                .cause = {.reason = Reason::other_result, .ptx_line = instruction.ptx_line},
                .trigger = {.warp = id_, .time = now, .through = Reason::global_load}};
  if (cost.pipe == Pipe::none) return result;
  if (cost.pipe == Pipe::load_store) return access_memory(instruction, cost, now, result);
  result.time = sm_.compute(now, scheduler_, cost) + cost.latency;
  if (cost.pipe == Pipe::tmem) result.cause.reason = Reason::tmem;
  return result;
}

ReplayedWarp::Result ReplayedWarp::access_memory(const Sass& instruction, const Cost& cost,
                                                 Cycles now, Result result) {
  AccessCost* access = nullptr;
  Cycles interval = cost.interval;
  if (!cost.is_spill && instruction.opcode() != "SHFL") {
    const auto found = access_costs_.find(instruction.ptx_line);
    access = found == access_costs_.end() ? nullptr : &found->second;
    // With no access in the trace, its predicate was never on. It still takes a cycle.
    interval = access != nullptr           ? std::max(access->wavefronts, 1.0)
               : instruction.is_predicated ? 1
                                           : interval;
  }
  const Cycles served = sm_.access(now, scheduler_, interval);
  result.time = served + cost.latency;
  result.cause.reason = Reason::shared_load;
  if (access == nullptr || access->allocation == 0) return result;

  access->misses_due += access->l1_miss_rate;
  if (access->misses_due >= 1) {
    access->misses_due -= 1;
    Transfer transfer = transfer_of(access->allocation, access->bytes_per_miss, access->writes);
    transfer.lines = access->lines_per_miss;
    result.time = sm_.memory.move(served - interval, transfer);
    result.time = std::max(result.time, served);
    if (instruction.opcode().starts_with("ATOM")) result.time += kAtomicLatency;
    result.cause.reason = Reason::global_load;
  }
  if (access->writes) {
    hold_until(
        {.time = result.time - kStoreQueueDepth, .cause = result.cause, .trigger = result.trigger});
    return result;
  }
  // A warp's loads return in order.
  if (result.time > last_global_load_.time) last_global_load_ = result;
  return last_global_load_;
}

void ReplayedWarp::fetch(bool by_jump) {
  if (stretch_ == path_->stretches.size()) return;
  const std::uint32_t next = path_->stretches[stretch_].first + offset_;
  if (!by_jump && next % kCodeBlock != 0) return;
  const Cycles fetched = sm_.code.enter(scheduler_, next / kCodeBlock, by_jump, clock_);
  if (fetched > clock_) totals_.stalls[{.reason = Reason::fetch}] += fetched - clock_;
  clock_ = fetched;
}

void ReplayedWarp::issue(Cycles now, bool follows_itself) {
  const Stretch stretch = path_->stretches[stretch_];
  const std::uint32_t index = stretch.first + offset_;
  const Sass& instruction = cluster_.kernel.code[index];
  const Cost& cost = cluster_.kernel.costs[index];
  if (now > clock_) totals_.stalls[{.reason = Reason::pipe}] += now - clock_;
  clock_ = now;
  ++totals_.runs[index];
  ++sm_.issued[scheduler_];
  sm_.read_registers(now, scheduler_,
                     follows_itself ? instruction.reads_with_reuse : instruction.reads);

  const Cycles started = pipe_ == nullptr ? now : std::max(now, pipe_->free_at);
  const Result result = execute(instruction, cost, now);
  const auto hold = [&](int scoreboard, const Result& until) {
    if (scoreboard < kScoreboards && until.time > scoreboards_[scoreboard].time)
      scoreboards_[scoreboard] = until;
  };
  hold(instruction.write_scoreboard, result);
  if (instruction.write_scoreboard < kScoreboards) {
    Recent& recent = recent_[instruction.write_scoreboard];
    recent.times[recent.count++ % recent.times.size()] = result.time;
  }
  hold(instruction.read_scoreboard,
       {.time = started + kOperandRead, .cause = {.reason = Reason::pipe}});

  const bool jumps = ++offset_ == stretch.count;
  if (jumps) {
    ++stretch_;
    offset_ = 0;
  }
  ++issued_;
  last_ = &instruction;
  has_yielded_ = instruction.yields;
  event_time_ = now;
  clock_ = std::max({clock_, now + std::max<Cycles>(instruction.stall, 1), now + cost.holds_warp});
  if (jumps) {
    const Cycles taken = sm_.branches[scheduler_].serve(now, kBranchInterval) - kBranchInterval;
    clock_ = std::max(clock_, taken + kTakenBranch);
  }
  if (instruction.still_pending) await_count(instruction);
  fetch(jumps);
  advance();
}

// The trace has the waits that are in the PTX. ptxas adds more: for loads, and between the wgmmas
// that it serialises.
void ReplayedWarp::await_count(const Sass& instruction) {
  const std::size_t pending = instruction.still_pending.value_or(0);
  if (instruction.counted_scoreboard >= kScoreboards) {
    last_wgmma_.cause.ptx_line = instruction.ptx_line;
    if (pending == 0) hold_until(last_wgmma_);
    return;
  }
  const auto& [times, count] = recent_[instruction.counted_scoreboard];
  if (pending >= std::min(count, times.size())) return;
  Result awaited = scoreboards_[instruction.counted_scoreboard];
  awaited.time = times[(count - 1 - pending) % times.size()];
  hold_until(awaited);
}

void ReplayedWarp::hold_until(const Result& result) {
  event_time_ = std::max(event_time_, result.time);
  if (result.time <= clock_) return;
  totals_.stalls[result.cause] += result.time - clock_;
  if (result.cause.reason <= Reason::global_load)
    history().waits.push_back(
        {.begin = clock_, .end = result.time, .cause = result.cause, .trigger = result.trigger});
  clock_ = result.time;
}

// Returns false if it must first be woken.
bool ReplayedWarp::await_phase(const TracedEvent& event) {
  if (event.index == TracedEvent::kNothing) return true;
  ReplayedCluster::Phase& phase = cluster_.phases[event.index];
  const TracedPhase& traced = cluster_.trace.phases[event.index];
  if (phase.signals < traced.signals) {
    phase.waiters.push_back(this);
    return false;
  }
  const bool is_mbarrier = event.kind == Event::mbarrier_wait;
  const Cycles wake_up = is_mbarrier                              ? kMbarrierWakeUp
                         : traced.object == Sync::kClusterBarrier ? kClusterBarrierWakeUp
                                                                  : kBarrierWakeUp;
  hold_until({.time = phase.end + wake_up,
              .cause = {.reason = is_mbarrier ? Reason::mbarrier : Reason::barrier,
                        .ptx_line = cluster_.kernel.program.ops[event.op].ptx_line,
                        .object = traced.object},
              .trigger = phase.trigger});
  return true;
}

bool ReplayedWarp::await_scoreboards(std::uint8_t mask) {
  for (auto poll = polls_.begin(); poll != polls_.end();) {
    const bool is_needed = (mask >> poll->scoreboard & 1) != 0;
    if (is_needed && !await_phase(*poll->event)) return false;
    poll = is_needed ? polls_.erase(poll) : poll + 1;
  }
  for (const int scoreboard : SetBits(mask)) hold_until(scoreboards_[scoreboard]);
  return true;
}

void ReplayedWarp::signal(std::uint32_t phase, Cycles time, Reason through) {
  ReplayedCluster::Phase& signalled = cluster_.phases[phase];
  if (time >= signalled.end) {
    signalled.end = time;
    signalled.trigger = {.warp = id_, .time = event_time_, .through = through};
  }
  if (++signalled.signals < cluster_.trace.phases[phase].signals) return;
  std::ranges::copy(std::exchange(signalled.waiters, {}), std::back_inserter(cluster_.woken));
}

Timing ReplayedWarp::time_operation(const TracedEvent& event, const TracedOperation& operation) {
  const Cycles now = event_time_;
  if (operation.unit == Unit::tensor_core) return sm_.tcgen05(now, operation, cluster_.sms);
  if (operation.unit == Unit::wgmma)
    return sm_.wgmma(now, operation, scheduler_,
                     columns_of_wgmma(cluster_.kernel.program.ops[event.op].mnemonic));
  Transfer transfer =
      transfer_of(operation.allocation, operation.global_bytes, operation.unit == Unit::bulk_store);
  transfer.lines = operation.lines;
  return operation.unit == Unit::copy ? sm_.cp_async(now, scheduler_, operation, transfer)
                                      : sm_.copy(now, operation, transfer, cluster_.sms);
}

void ReplayedWarp::start_operation(const TracedEvent& event) {
  const TracedOperation& operation = trace_.operations[event.index];
  const bool is_mma = operation.unit == Unit::tensor_core || operation.unit == Unit::wgmma;
  const Cause cause{.reason = is_mma ? Reason::tensor_core : Reason::copy,
                    .ptx_line = cluster_.kernel.program.ops[event.op].ptx_line};
  const Trigger trigger{.warp = id_, .time = event_time_, .through = cause.reason};
  Timing timing = time_operation(event, operation);
  // A wait for one operation is a wait for the unit's earlier ones too.
  Cycles& unit_done_at = unit_done_at_[static_cast<int>(operation.unit)];
  if (operation.unit != Unit::bulk_load)
    timing.done = unit_done_at = std::max(unit_done_at, timing.done);
  operations_.push_back({.time = timing.done, .cause = cause, .trigger = trigger});
  if (operation.unit == Unit::wgmma) last_wgmma_ = operations_.back();
  for (const std::uint32_t phase : operation.signalled_phases)
    signal(phase, timing.done, cause.reason);
  if (operation.unit != Unit::wgmma || scheduler_ == 0)
    note_busy(
        cluster_.history.busy,
        {.rank = history().rank, .unit = cause.reason, .begin = timing.start, .end = timing.end});
  hold_until({.time = timing.accepted, .cause = cause, .trigger = trigger});
}

bool ReplayedWarp::carry_out(const TracedEvent& event, bool is_exact) {
  switch (event.kind) {
    case Event::mbarrier_arrive: {
      const bool is_remote = cluster_.trace.phases[event.index].cta != history().rank;
      signal(event.index, event_time_ + (is_remote ? kToOtherSm : 0), Reason::mbarrier);
      break;
    }
    case Event::barrier_arrive:
      signal(event.index, sm_.barriers.serve(event_time_, kBarrierArrival), Reason::barrier);
      break;
    case Event::barrier_wait: return await_phase(event);
    case Event::mbarrier_wait:
      if (!is_exact || last_->write_scoreboard >= kScoreboards) return await_phase(event);
      polls_.push_back({.scoreboard = last_->write_scoreboard, .event = &event});
      break;
    case Event::operation: start_operation(event); break;
    case Event::operation_wait:
      if (event.index == TracedEvent::kNothing) break;
      Result result = operations_[event.index];
      result.cause.ptx_line = cluster_.kernel.program.ops[event.op].ptx_line;
      hold_until(result);
  }
  return true;
}

void ReplayedWarp::advance() {
  state_ = State::blocked;
  for (; next_event_ < path_->events.size(); ++next_event_) {
    const Path::Place place = path_->events[next_event_];
    if (place.instructions > issued_) break;
    if (!carry_out(trace_.events[next_event_], place.is_exact)) return;
  }
  if (stretch_ == path_->stretches.size()) {
    state_ = State::exited;
    history().end = clock_;
    totals_.lifetime += clock_ - history().begin;
    return;
  }
  const std::uint32_t next = path_->stretches[stretch_].first + offset_;
  if (const std::uint8_t mask = cluster_.kernel.code[next].wait_mask;
      mask != 0 && !await_scoreboards(mask))
    return;
  const Cost& cost = cluster_.kernel.costs[next];
  pipe_ = cost.pipe == Pipe::none ? nullptr : &sm_.pipe(scheduler_, cost.pipe);
  reads_ = cost.is_queued() ? BankReads{} : cluster_.kernel.code[next].reads_with_reuse;
  queue_depth_ = cost.is_queued() ? kQueueDepth : 0;
  state_ = State::ready;
}

}  // namespace sim::profile
