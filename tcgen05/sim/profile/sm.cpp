#include "sim/profile/sm.hpp"

#include <bit>

namespace sim::profile {

Cycles Sm::move(Cycles now, const Transfer& transfer) {
  // A terabyte a second is a million bytes a microsecond.
  const auto cycles_for = [&](double bytes, double terabytes) {
    return bytes * transfer.active_sms * megahertz_ / (terabytes * 1e6);
  };
  const Cycles passed =
      (transfer.writes ? port_out_ : port_in_)
          .serve(now, std::max(transfer.bytes / card_->port_bytes, transfer.lines));
  const Cycles in_dram = cycles_for(transfer.bytes * transfer.miss_rate, card_->dram_terabytes);
  // Other SMs' requests come between a copy's own. On a B200 that adds half of the time that the
  // copy takes at its SM's share of the bandwidth.
  const Cycles latency =
      kL2Latency + transfer.miss_rate * card_->dram_nanoseconds * megahertz_ / 1000 + in_dram / 2;
  return std::max({passed + latency,
                   l2_.serve(now, cycles_for(transfer.bytes, card_->l2_terabytes)),
                   dram_.serve(now, in_dram)});
}

Timing Sm::copy(Cycles now, const TracedOperation& operation, Transfer transfer,
                std::span<Sm> cluster) {
  const Server& port = transfer.writes ? port_out_ : port_in_;
  Timing timing{.accepted = now, .start = std::max(now, port.free_at)};
  timing.done = move(now, transfer);
  timing.end = port.free_at;
  // The source is free once it has been read.
  if (transfer.writes) timing.done = timing.end;
  const double each =
      static_cast<double>(operation.shared_bytes) / std::max(std::popcount(operation.ctas), 1);
  for (const int rank : SetBits(operation.ctas)) {
    Sm& receiver = cluster[rank];
    if (&receiver != this)
      timing.done = std::max(timing.done, receiver.port_in_.serve(now, each / card_->port_bytes));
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
  const Cycles work = math > 0 ? std::max(math, reads) : kTmemCopy;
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
  core.busy -= work - n / 2.0;
  timing.done = timing.end + kWgmmaLatency;
  return timing;
}

Cycles Sm::drained_at() const { return std::max({port_out_.free_at, l2_.free_at, dram_.free_at}); }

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
          {"TMA and the port to L2", std::max(port_in_.busy, port_out_.busy)},
          {"L2", l2_.busy},
          {"DRAM", dram_.busy}};
}

}  // namespace sim::profile
