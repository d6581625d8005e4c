#pragma once

#include <optional>

#include "sim/profile/l2_cache.hpp"
#include "sim/profile/server.hpp"
#include "sim/session/cards.hpp"

namespace sim::profile {

/// Bytes that move between an SM and L2.
struct Transfer {
  double bytes = 0;
  double lines = 0;
  double lines_per_cycle = 1;  // That the SM can ask for.
  double new_bytes = 0;        // That a read has L2 fetch, unless another SM's has,
  double dropped_bytes = 0;    // and that L2 has dropped since this SM last used them.
  double masks = 0;            // The lines of which a write must say which bytes it covers.
  bool writes = false;
  bool is_in_step = false;  // The SMs that share its bytes all ask for them at about this time.
  std::uint64_t allocation = 0;
  Locality locality{};
  double active_sms = 1;  // Those that share the bandwidth of L2 and DRAM with this one.
};

/// One SM's ports to L2, and its share of L2 and DRAM.
class MemoryPath {
 public:
  /// Each `seed` gives other delays in DRAM.
  MemoryPath(const Card& card, int megahertz, std::uint64_t seed)
      : card_(&card), megahertz_(megahertz), draws_(seed << 32) {}

  /// Returns when a read's data has arrived, or a write's has left.
  Cycles move(Cycles now, const Transfer& transfer) {
    return transfer.writes ? write(now, transfer) : read(now, transfer);
  }
  /// Returns when L2 has done atomics that reach it at `now`.
  Cycles update(Cycles now, const Transfer& transfer);
  /// For how long the busiest allocation's atomics have taken turns.
  [[nodiscard]] Cycles time_of_atomics() const;
  [[nodiscard]] bool has_been_used() const { return port_in.busy + port_out.busy > 0; }
  /// When L2 has acknowledged the stores and atomics so far.
  [[nodiscard]] Cycles stored_at() const {
    if (port_out.busy == 0) return 0;
    return std::max({port_out.free_at, l2_fill.free_at, atomics_done_at_}) + kL2Latency;
  }
  /// When all that it has been asked to do is done.
  [[nodiscard]] Cycles drained_at() const {
    return std::max({stored_at(), l2_in.free_at, dram.free_at});
  }

  Server port_in;
  Server port_out;
  Server l2_in;
  Server l2_fill;  // Writes, and what misses bring in.
  Server dram;

 private:
  Cycles read(Cycles now, const Transfer& transfer);
  Cycles write(Cycles now, const Transfer& transfer);
  [[nodiscard]] Cycles time_for(double bytes, double terabytes, const Transfer& transfer) const;
  Cycles fill(Cycles now, double bytes, const Transfer& transfer);
  Cycles dram_latency(double lines);
  Cycles dram_queue(Cycles now, Cycles work);
  double draw();

  const Card* card_;
  double megahertz_;
  double dram_load_ = 0;     // The share of the recent past in which DRAM was busy,
  Cycles dram_load_at_ = 0;  // as of this time.
  std::optional<Cycles> first_miss_ends_;
  std::uint64_t draws_;
  std::map<std::uint64_t, Server> atomics_;  // By allocation.
  Cycles atomics_done_at_ = 0;
};

}  // namespace sim::profile
