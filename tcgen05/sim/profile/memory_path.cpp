#include "sim/profile/memory_path.hpp"

#include <cmath>

#include "sim/trace/wavefronts.hpp"

namespace sim::profile {

// A terabyte a second is a million bytes a microsecond.
Cycles MemoryPath::time_for(double bytes, double terabytes, const Transfer& transfer) const {
  return bytes * transfer.active_sms * megahertz_ / (terabytes * 1e6);
}

Cycles MemoryPath::fill(Cycles now, double bytes, const Transfer& transfer) {
  return l2_fill.serve(now, time_for(bytes, kL2FillShare * card_->l2_terabytes, transfer));
}

// Evenly spread over [0, 1), and the same in every run.
double MemoryPath::draw() {
  std::uint64_t bits = ++draws_ * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 32) * 0xD6E8FEB86659FD93;
  return std::ldexp(static_cast<double>(bits >> 32), -32);
}

// DRAM's latency has a long tail, and a transfer waits for the slowest of its lines. This draws the
// largest of that many exponential delays. Beyond 32 lines the probes show no further rise, so
// neither may many small transfers together take longer than one of 32 lines does on average.
Cycles MemoryPath::dram_latency(double lines) {
  constexpr double kMeanOf32 = 4.06;
  const double slowest =
      lines >= 32 ? kMeanOf32
                  : std::min(-std::log1p(-std::pow(draw(), 1 / std::max(lines, 1.0))), kMeanOf32);
  return (card_->dram_nanoseconds + kDramSpreadNanoseconds * slowest) * megahertz_ / 1000;
}

// The wait behind other SMs' requests grows with the load, as in any queue with random arrivals.
// Near a full load this SM's own backlog takes its place.
Cycles MemoryPath::dram_queue(Cycles now, Cycles work) {
  constexpr Cycles kRecentPast = 2000;
  constexpr double kNearlyFull = 0.85;
  dram_load_ *= std::exp(std::min(dram_load_at_ - now, 0.0) / kRecentPast);
  dram_load_at_ = std::max(dram_load_at_, now);
  const double load = std::min(dram_load_, kNearlyFull);
  dram_load_ += work / kRecentPast;
  return kDramQueueNanoseconds * megahertz_ / 1000 * load / (1 - load);
}

// The SMs are not quite in step, so a transfer has passed a shared unit halfway through its share.
Cycles MemoryPath::read(Cycles now, const Transfer& transfer) {
  const Locality& locality = transfer.locality;
  // Neighbouring SMs' requests are joined only if they are for whole lines.
  const bool is_joined = locality.is_shared && 2 * transfer.bytes > kLineBytes * transfer.lines;
  const double terabytes = !is_joined         ? card_->l2_terabytes
                           : locality.is_held ? card_->held_l2_terabytes
                                              : card_->shared_l2_terabytes;
  const Cycles in_l2 =
      time_for(std::max(transfer.bytes, kLeastL2Request * transfer.lines), terabytes, transfer);
  const Cycles in_dram = time_for(
      transfer.new_bytes * locality.dram_per_read + transfer.dropped_bytes * locality.dram_per_miss,
      card_->dram_terabytes, transfer);
  const double missed = transfer.new_bytes * locality.misses_per_read + transfer.dropped_bytes;
  const Cycles behind_stores = kBehindStores * std::max(port_out.free_at - now, 0.0);
  const Cycles passed =
      std::max(port_in.serve(now, std::max(transfer.bytes / kPortBytesIn,
                                           transfer.lines / transfer.lines_per_cycle)),
               l2_in.serve(now, in_l2) - in_l2 / 2) +
      behind_stores;
  const Cycles latency = kL2Latency + (transfer.active_sms > 1 ? kFarthestSm : 0);
  if (in_dram == 0) return passed + latency;
  if (!first_miss_ends_) first_miss_ends_ = now + kFirstMiss;
  const Cycles start = std::max(now, first_miss_ends_.value_or(now));
  // Misses overtake the stores that are merely queued.
  const Cycles fetched =
      std::max({dram.serve(start, in_dram) - in_dram / 2,
                fill(start, missed, transfer) - in_dram / 2 - kStoreQueueDepth,
                start + dram_queue(now, in_dram) * std::lerp(1.0, kMixedQueue, locality.dram_mix)});
  const bool is_in_step = transfer.is_in_step || now < start;
  const double waits = transfer.new_bytes == 0 ? transfer.dropped_bytes / transfer.bytes
                       : is_in_step            ? 1
                                               : locality.waits_for_dram;
  if (draw() >= waits) return passed + latency;
  return std::max(passed, fetched) + latency + dram_latency(transfer.lines);
}

Cycles MemoryPath::update(Cycles now, const Transfer& transfer) {
  const Cycles work =
      (kAtomicInterval * transfer.lines + kAtomicSector * transfer.bytes / kSectorBytes) *
      transfer.active_sms / transfer.locality.atomics_at_once;
  const Cycles done = atomics_[transfer.allocation].serve(now, work);
  atomics_done_at_ = std::max(atomics_done_at_, done);
  return done - work / 2;
}

Cycles MemoryPath::time_of_atomics() const {
  Cycles longest = 0;
  for (const auto& [allocation, atomics] : atomics_) longest = std::max(longest, atomics.busy);
  return longest;
}

Cycles MemoryPath::write(Cycles now, const Transfer& transfer) {
  const double sent = transfer.bytes + kSectorBytes * transfer.masks;
  const Cycles in_dram =
      time_for(transfer.bytes * transfer.locality.dram_per_write, card_->dram_terabytes, transfer);
  return std::max({port_out.serve(now, sent / kPortBytesOut), fill(now, sent, transfer),
                   in_dram == 0 ? now : dram.serve(now, in_dram)});
}

}  // namespace sim::profile
