#include "sim/profile/sm.hpp"

#include <bit>

#include "sim/trace/wavefronts.hpp"

namespace sim::profile {

Cycles Sm::compute(Cycles now, int scheduler, const Cost& cost) {
  Server& unit = pipe(scheduler, cost.pipe);
  if (now < wgmma_ends_[scheduler]) {
    const Cycles slowed = cost.pipe == Pipe::mufu ? kMufuIntervalBesideWgmma : kIntervalBesideWgmma;
    unit.free_at = std::max(unit.free_at, now) + std::max(slowed - cost.interval, 0.0);
  }
  return unit.serve(now, cost.interval);
}

void Sm::read_registers(Cycles now, int scheduler, BankReads reads) {
  for (int bank = 0; bank < kRegisterBanks; ++bank) {
    if (reads[bank] > 0) banks[scheduler][bank].serve(now, reads[bank]);
  }
}

Cycles Sm::access(Cycles now, int scheduler, Cycles wavefronts) {
  Server& unit = pipe(scheduler, Pipe::load_store);
  const Cycles beside_wgmma = std::clamp(wgmma_ends_[scheduler] - std::max(now, unit.free_at), 0.0,
                                         wavefronts / kSharedBesideWgmma);
  const Cycles lost = beside_wgmma * (1 - kSharedBesideWgmma);
  unit.busy -= lost;
  return unit.serve(now, wavefronts + lost);
}

// L1 asks L2 for one line a cycle, and serves nothing else meanwhile.
Reply Sm::load(Cycles now, int scheduler, Cycles wavefronts, Request request, Cycles miss_cost) {
  Transfer& transfer = request.transfer;
  const Cycles asked_before = lines.read(request.traced, request.lines, transfer);
  const Cycles work = std::max(wavefronts + (transfer.lines > 0 ? miss_cost : 0), transfer.lines);
  const Cycles served = access(now, scheduler, work);
  const Cycles arrival = transfer.lines > 0 ? memory.move(served - work, transfer) : 0;
  lines.note_arrival(arrival);
  const Cycles from_l1 = served + kL1Latency;
  if (std::max(asked_before, arrival) <= from_l1) return {.served = served, .time = from_l1};
  // Its wavefronts come only once the data is there. L2's latency has the first of them.
  const Cycles time = deliveries_.book(std::max(asked_before, arrival) - 1, wavefronts);
  return {.served = served, .time = time, .comes_from_l2 = true};
}

Reply Sm::store(Cycles now, int scheduler, Cycles wavefronts, Request request) {
  const bool is_atomic = request.traced.kind == Access::Kind::update;
  const double turns = request.traced.repeats;
  const Cycles work = std::max(wavefronts, turns * static_cast<double>(request.lines.size()));
  const Cycles served = access(now, scheduler, work);
  Transfer& transfer = request.transfer;
  transfer.writes = true;
  if (is_atomic) {
    // It always sends a mask, and its lanes at one address take turns.
    transfer.masks = transfer.lines = turns * static_cast<double>(request.lines.size());
    for (const TracedLine& line : request.lines)
      transfer.bytes += turns * kSectorBytes * std::popcount<unsigned>(line.sectors);
    const Cycles left = std::max(served, memory.move(served - work, transfer));
    return {.served = served,
            .time = std::max(left, memory.update(served - work, transfer)),
            .comes_from_l2 = true};
  }
  lines.write(served, request.warp, request.lines, transfer);
  const Cycles left =
      transfer.bytes == 0 ? served : std::max(served, memory.move(served - work, transfer));
  lines.note_departure(left);
  return {.served = served, .time = left, .comes_from_l2 = true};
}

Timing Sm::cp_async(Cycles now, int scheduler, const TracedOperation& operation,
                    const Transfer& transfer) {
  const Cycles work = std::max(transfer.lines / kCopiedLinesPerCycle,
                               operation.shared_bytes / kSharedBytesPerCycle);
  const Cycles in_shared = kSharedDuringCopy * work;
  const Cycles asked =
      std::max(copy_requests_.serve(now, work) - work,
               access(now, scheduler, in_shared + operation.conflicts) - in_shared);
  Transfer requests = transfer;
  requests.lines_per_cycle = kCopiedLinesPerCycle;
  return {.accepted = asked - kQueueDepth,
          .done = transfer.bytes == 0 ? asked + work : memory.move(asked, requests)};
}

Timing Sm::copy(Cycles now, const TracedOperation& operation, Transfer transfer,
                std::span<Sm> cluster) {
  const double each =
      static_cast<double>(operation.shared_bytes) / std::max(std::popcount(operation.ctas), 1);
  Timing timing{.accepted = now, .done = now};
  if (transfer.bytes == 0) {
    for (const int rank : SetBits(operation.ctas)) {
      Server& link = cluster[rank].from_other_sms_;
      timing.accepted = std::max(timing.accepted, link.free_at - kStoreQueueDepth);
      timing.done =
          std::max(timing.done, link.serve(now, each / kToOtherSmBytesPerCycle) + kToOtherSm);
    }
    return timing;
  }
  if (!tensor_map_at_) tensor_map_at_ = now + kTensorMapFetch;
  now = std::max(now, *tensor_map_at_);
  const Server& port = transfer.writes ? memory.port_out : memory.port_in;
  timing.start = std::max(now, port.free_at);
  timing.done = memory.move(now, transfer);
  timing.end = port.free_at;
  for (const int rank : SetBits(operation.ctas)) {
    if (Sm& receiver = cluster[rank]; &receiver != this)
      timing.done = std::max(timing.done, receiver.memory.port_in.serve(now, each / kPortBytesIn));
  }
  timing.done += kTmaLatency;
  return timing;
}

Timing Sm::enqueue(std::deque<Cycles>& starts, Cycles now, Cycles end, Cycles work) {
  Timing timing{.accepted = now, .start = end - work, .end = end};
  if (starts.size() == kQueuedMmas) {
    timing.accepted = std::max(now, starts.front());
    starts.pop_front();
  }
  starts.push_back(timing.start);
  return timing;
}

// Every kind of MMA takes half a cycle for each column of its accumulator, unless shared memory
// takes longer to deliver the operands.
Timing Sm::tcgen05(Cycles now, const TracedOperation& operation, std::span<Sm> cluster) {
  if (operation.ctas == 0) {  // A commit.
    const Cycles idle = std::max(now, tensor_core_.free_at);
    return {.accepted = now,
            .start = idle,
            .end = idle,
            .done = std::max(now + kMmaLatency, mmas_done_at_)};
  }
  const Cycles math = operation.accumulator_columns / 2.0;
  const Cycles reads = (operation.a_bytes + operation.b_bytes) / kSharedBytesPerCycle;
  const Cycles copy =
      operation.shared_bytes / kTmemCopyBytesPerCycle / std::popcount(operation.ctas);
  const Cycles work = math > 0 ? std::max(math, reads) : copy > 0 ? copy : kTmemShift;
  Cycles end = 0;
  for (const int rank : SetBits(operation.ctas)) {
    end = std::max(end, cluster[rank].tensor_core_.serve(now, work));
    cluster[rank].tensor_math_ += math;
    cluster[rank].operand_reads_ += reads;
  }
  Timing timing = enqueue(queued_mmas_[0], now, end, work);
  timing.done = mmas_done_at_ =
      timing.start + std::max(work, math + operation.a_bytes / kSharedBytesPerCycle) + kMmaLatency +
      (std::has_single_bit(operation.ctas) ? 0 : kPairLatency);
  return timing;
}

Timing Sm::wgmma(Cycles now, const TracedOperation& operation, int scheduler, int n) {
  const Cycles reads = (operation.a_bytes + operation.b_bytes) / kSharedBytesPerCycle;
  const Cycles work = std::max(n / 2.0, reads);
  operand_reads_ += reads / kSchedulers;
  Server& core = pipe(scheduler, Pipe::tensor);
  Timing timing = enqueue(queued_mmas_[scheduler], now, core.serve(now, work), work);
  wgmma_ends_[scheduler] = timing.end;
  core.busy -= work - n / 2.0;
  timing.done = timing.end + kWgmmaLatency;
  return timing;
}

std::vector<std::pair<std::string_view, Cycles>> Sm::use() const {
  const auto busiest = [&](std::initializer_list<Pipe> kinds) {
    Cycles most = 0;
    for (const auto& own : pipes_) {
      for (const Pipe kind : kinds) most = std::max(most, own[static_cast<int>(kind)].busy);
    }
    return most;
  };
  return {{"tensor core", tensor_math_ + busiest({Pipe::tensor})},
          {"issue slots", std::ranges::max(issued)},
          {"FMA", busiest({Pipe::fma, Pipe::multiply, Pipe::fp64})},
          {"ALU", busiest({Pipe::alu})},
          {"MUFU", busiest({Pipe::mufu})},
          {"TMEM", busiest({Pipe::tmem})},
          {"shared memory and L1", operand_reads_ + busiest({Pipe::load_store})},
          {"TMA and the port to L2", std::max(memory.port_in.busy, memory.port_out.busy)},
          {"L2", std::max(memory.l2_in.busy, memory.l2_fill.busy)},
          {"DRAM", memory.dram.busy},
          {"atomics", memory.time_of_atomics()}};
}

}  // namespace sim::profile
