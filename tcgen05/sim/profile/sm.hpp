#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <span>

#include "sim/profile/pipes.hpp"
#include "sim/trace/trace.hpp"

namespace sim::profile {

/// A unit that does one thing at a time, in the order that it is asked.
struct Server {
  Cycles free_at = 0;
  Cycles busy = 0;

  /// Returns when the work is done.
  Cycles serve(Cycles now, Cycles work) {
    busy += work;
    return free_at = std::max(free_at, now) + work;
  }
};

/// Bytes that move between an SM and L2.
struct Transfer {
  double bytes = 0;
  double lines = 0;
  bool writes = false;
  double miss_rate = 0;
  double active_sms = 1;  // Those that share the bandwidth of L2 and DRAM with this one.
};

/// When an asynchronous operation happens.
struct Timing {
  Cycles accepted = 0;  // The warp that issues it can go on.
  Cycles start = 0;     // Its unit is busy with it from here,
  Cycles end = 0;       // to here.
  Cycles done = 0;
};

/// The units of one SM, and its share of L2 and DRAM.
class Sm {
 public:
  Sm(const Card& card, int megahertz) : card_(&card), megahertz_(megahertz) {}

  Server& pipe(int scheduler, Pipe kind) {
    return pipes_[kind == Pipe::load_store ? 0 : scheduler][static_cast<int>(kind)];
  }

  /// Returns when the data has arrived.
  Cycles move(Cycles now, const Transfer& transfer);
  /// A copy by TMA that this SM issues. A multicast also takes its receivers' ports.
  Timing copy(Cycles now, const TracedOperation& operation, Transfer transfer,
              std::span<Sm> cluster);
  /// A tcgen05 MMA, copy or commit. A pair's takes the tensor cores of both SMs.
  Timing tcgen05(Cycles now, const TracedOperation& operation, std::span<Sm> cluster);
  /// One warp's quarter of a wgmma of `n` columns.
  Timing wgmma(Cycles now, const TracedOperation& operation, int scheduler, int n);

  /// When all that it has been asked to do is done.
  [[nodiscard]] Cycles drained_at() const;
  /// For how long each unit has been busy, by its name. Of the four schedulers, the busiest counts.
  [[nodiscard]] std::vector<std::pair<std::string_view, Cycles>> use() const;

  std::array<Cycles, kSchedulers> issued{};  // Instructions.

 private:
  // Gives the MMA its place in a queue that holds only so many.
  static Timing enqueue(std::deque<Cycles>& starts, Cycles now, Cycles end, Cycles work);

  const Card* card_;
  double megahertz_;
  std::array<std::array<Server, kPipes>, kSchedulers> pipes_{};
  Server tensor_core_;
  Server port_in_;
  Server port_out_;
  Server l2_;
  Server dram_;
  Cycles mmas_done_at_ = 0;
  Cycles tensor_math_ = 0;  // Less than its busy time, if shared memory holds it back.
  Cycles operand_reads_ = 0;
  std::array<std::deque<Cycles>, kSchedulers> queued_mmas_;
};

}  // namespace sim::profile
