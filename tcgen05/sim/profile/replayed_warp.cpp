#include "sim/profile/replayed_warp.hpp"

#include <charconv>

#include "sim/trace/wavefronts.hpp"

namespace sim::profile {
namespace {

using Event = TracedEvent::Kind;

int columns_of_wgmma(std::string_view mnemonic) {
  constexpr std::string_view kShape = "m64n";
  int n = 0;
  std::from_chars(mnemonic.begin() + mnemonic.find(kShape) + kShape.size(), mnemonic.end(), n);
  return n;
}

void merge_equal_lines(std::vector<TracedLine>& lines) {
  std::ranges::sort(lines, {}, [](const TracedLine& line) { return std::uint64_t{line.number}; });
  std::size_t kept = 0;
  for (const TracedLine& line : lines) {
    if (kept == 0 || lines[kept - 1].number != line.number) lines[kept++] = line;
    lines[kept - 1].sectors |= line.sectors;
  }
  lines.resize(kept);
  // ptxas joins only accesses that touch, so their sectors are taken to be full.
  for (TracedLine& line : lines) line.whole_sectors = line.sectors;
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

Transfer ReplayedWarp::transfer_of(std::uint64_t allocation) const {
  const auto& known = cluster_.setting.locality.allocations;
  const auto found = known.find(allocation);
  return {.allocation = allocation,
          .locality = found == known.end() ? Locality{} : found->second,
          .active_sms = cluster_.active_sms};
}

// The CTAs that start with the launch come to the bytes that they share together.
Request ReplayedWarp::request_of(const TracedRequest& traced, std::span<const TracedLine> lines) {
  Request request{
      .traced = traced, .lines = lines, .warp = id_, .transfer = transfer_of(traced.allocation)};
  request.transfer.is_in_step = !history().predecessor && !traced.is_scattered;
  return request;
}

ReplayedWarp::Result ReplayedWarp::execute(const Sass& instruction, const Cost& cost, Cycles now) {
  Result result{.time = now + cost.latency,
                .cause = {.reason = Reason::other_result, .ptx_line = instruction.ptx_line},
                .trigger = {.warp = id_, .time = now, .through = Reason::global_load}};
  if (cost.is_gpu_fence)
    hold_until({.time = kGpuFence + (std::exchange(has_stored_, false)
                                         ? std::max(now + kL2Latency, sm_.memory.stored_at())
                                         : now),
                .cause = {.reason = Reason::global_load, .ptx_line = instruction.ptx_line},
                .trigger = result.trigger});
  if (cost.pipe == Pipe::none) {
    if (instruction.mnemonic == "CCTL.IVALL") sm_.lines.empty_l1();
    return result;
  }
  if (cost.pipe == Pipe::load_store) return access_memory(instruction, cost, now, result);
  result.time = sm_.compute(now, scheduler_, cost) + cost.latency;
  if (cost.pipe == Pipe::tmem) result.cause.reason = Reason::tmem;
  return result;
}

ReplayedWarp::Result ReplayedWarp::access_memory(const Sass& instruction, const Cost& cost,
                                                 Cycles now, Result result) {
  result.cause.reason = Reason::shared_load;
  if (cost.is_spill) return access_local(instruction, cost, now, result);
  Cycles interval = cost.interval;
  requests_.clear();
  if (instruction.opcode() != "SHFL") {
    if (const auto found = access_costs_.find(instruction.ptx_line); found != access_costs_.end()) {
      interval = std::max(found->second.wavefronts(), 1.0);
      found->second.take_requests(requests_);
    } else if (instruction.is_predicated) {
      interval = 1;  // Its predicate was never on.
    }
  }
  if (requests_.empty()) {
    result.time =
        queue_access(now, cost.registers, interval, sm_.access(now, scheduler_, interval)) +
        cost.latency;
    return result;
  }
  lines_.clear();
  for (const TracedRequest* each : requests_)
    std::ranges::copy(trace_.lines_of(*each), std::back_inserter(lines_));
  if (requests_.size() > 1) merge_equal_lines(lines_);
  return access_through_l1(request_of(*requests_.front(), lines_), interval, cost.registers,
                           instruction.opcode().starts_with("ATOM"), now, result);
}

// A word of local memory is one line for a warp. An index that is in a register is not known here.
ReplayedWarp::Result ReplayedWarp::access_local(const Sass& instruction, const Cost& cost,
                                                Cycles now, Result result) {
  static constexpr TracedRequest kLoad{.kind = Access::Kind::read};
  static constexpr TracedRequest kStore{.kind = Access::Kind::write};
  constexpr std::uint64_t kBeyondGlobalMemory = 1ULL << 55;
  const std::uint64_t own = history().slot * cluster_.trace.warps.front().size() + history().index;
  lines_.clear();
  for (std::uint32_t word = 0; word < cost.interval; ++word)
    lines_.push_back(
        {.number = kBeyondGlobalMemory + (own << 32) + instruction.local_offset / 4 + word,
         .sectors = 0b1111,
         .whole_sectors = 0b1111});
  return access_through_l1(request_of(instruction.opcode() == "STL" ? kStore : kLoad, lines_),
                           cost.interval, cost.registers, false, now, result);
}

ReplayedWarp::Result ReplayedWarp::access_through_l1(const Request& request, Cycles wavefronts,
                                                     int registers, bool returns, Cycles now,
                                                     Result result) {
  const Access::Kind kind = request.traced.kind;
  const Reply reply = kind == Access::Kind::read ? sm_.load(now, scheduler_, wavefronts, request)
                                                 : sm_.store(now, scheduler_, wavefronts, request);
  result.time =
      std::max(reply.time, queue_access(now, registers, wavefronts, reply.served) + kL1Latency);
  if (reply.comes_from_l2) result.cause.reason = Reason::global_load;
  if (kind != Access::Kind::read) {
    hold_until(
        {.time = reply.time - kStoreQueueDepth, .cause = result.cause, .trigger = result.trigger});
    has_stored_ = true;
  }
  if (kind == Access::Kind::update) {
    Transfer transfer = request.transfer;
    transfer.locality.misses_per_read = 0;  // The line stays in the half of L2 that owns it.
    sm_.lines.read(request.traced, request.lines, transfer);
    const Cycles fetched = sm_.memory.move(reply.served, transfer);
    result.time = std::max(fetched, reply.time + kL2Latency) + kAtomicLatency;
  }
  if (kind != Access::Kind::read && !returns) return result;
  // A warp's loads return in order.
  if (result.time > last_global_load_.time) last_global_load_ = result;
  return last_global_load_;
}

void ReplayedWarp::fetch(bool by_jump) {
  if (stretch_ == path_->stretches.size()) return;
  const std::uint32_t next = path_->stretches[stretch_].first + offset_;
  Cycles fetched = by_jump || next % kCodeBlock == 0
                       ? sm_.code.enter(scheduler_, next / kCodeBlock, by_jump, clock_)
                       : clock_;
  if (const auto& constant = cluster_.kernel.code[next].constant)
    fetched = std::max(fetched, sm_.code.read_constant(*constant, fetched));
  if (fetched > clock_) totals_.stalls[{.reason = Reason::fetch}] += fetched - clock_;
  clock_ = fetched;
}

// After a jump, which no branch of the instruction's explains.
bool ReplayedWarp::turns_to_other_lanes(const Sass& instruction) const {
  return stretch_ < path_->stretches.size() && !instruction.helper && !instruction.is_in_helper &&
         std::ranges::count(instruction.targets, path_->stretches[stretch_].first) == 0;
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

  const Cycles started =
      pipe_ == nullptr ? now
                       : std::max({now, sm_.pipe(scheduler_, cost.pipe).free_at,
                                   cost.pipe == Pipe::load_store ? own_accesses_.free_at : 0});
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
  clock_ = std::max(clock_, now + std::max<Cycles>(instruction.stall, 1));
  if (jumps) {
    const Cycles taken = sm_.branches[scheduler_].serve(now, kBranchInterval) - kBranchInterval;
    clock_ = std::max(clock_,
                      taken + kTakenBranch + (turns_to_other_lanes(instruction) ? kOtherLanes : 0));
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

bool ReplayedWarp::await_deferred() {
  if (deferred_wait_ != nullptr && !await_phase(*deferred_wait_)) return false;
  deferred_wait_ = nullptr;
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
  if (operation.request) {
    const TracedRequest& traced = trace_.requests[*operation.request];
    const Cycles work = operation.wavefronts + kCopyThatHits;
    const Reply reply = sm_.load(now, scheduler_, work, request_of(traced, trace_.lines_of(traced)),
                                 kCopyThatMisses - kCopyThatHits);
    constexpr int kRegisters = 4;  // Of its two addresses and its size.
    const Cycles served = queue_access(now, kRegisters, operation.wavefronts, reply.served);
    return {.accepted = sm_.accesses[scheduler_].entrance().free_at,
            .done = std::max(reply.time, served + kL1Latency)};
  }
  Transfer transfer = transfer_of(operation.allocation);
  transfer.bytes = transfer.new_bytes = operation.global_bytes;
  transfer.lines = operation.lines;
  transfer.writes = operation.unit == Unit::bulk_store;
  transfer.masks = transfer.bytes < kLineBytes * transfer.lines ? transfer.lines : 0;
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
    case Event::barrier_wait:
      if (!is_exact || !last_->has("DEFER_BLOCKING")) return await_phase(event);
      deferred_wait_ = &event;
      break;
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
    if (!await_deferred() || !carry_out(trace_.events[next_event_], place.is_exact)) return;
  }
  if (stretch_ == path_->stretches.size()) {
    if (!await_deferred()) return;
    state_ = State::exited;
    history().end = clock_;
    totals_.lifetime += clock_ - history().begin;
    return;
  }
  const std::uint32_t next = path_->stretches[stretch_].first + offset_;
  const Cost& cost = cluster_.kernel.costs[next];
  if (!cost.is_arithmetic() && !await_deferred()) return;
  if (const std::uint8_t mask = cluster_.kernel.code[next].wait_mask;
      mask != 0 && !await_scoreboards(mask))
    return;
  issue_slots_ = cost.issue_slots;
  const bool is_access = cost.pipe == Pipe::load_store;
  pipe_ = is_access                 ? &sm_.accesses[scheduler_].entrance()
          : cost.pipe == Pipe::none ? nullptr
                                    : &sm_.pipe(scheduler_, cost.pipe);
  reads_ = cost.is_queued() ? BankReads{} : cluster_.kernel.code[next].reads_with_reuse;
  queue_depth_ = cost.is_queued() && !is_access ? kQueueDepth : 0;
  state_ = State::ready;
}

}  // namespace sim::profile
