#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <span>

#include "sim/profile/access_queue.hpp"
#include "sim/profile/instruction_cache.hpp"
#include "sim/profile/line_history.hpp"
#include "sim/profile/pipes.hpp"
#include "sim/profile/replay.hpp"

namespace sim::profile {

/// When an asynchronous operation happens.
struct Timing {
  Cycles accepted = 0;  // The warp that issues it can go on.
  Cycles start = 0;     // Its unit is busy with it from here,
  Cycles end = 0;       // to here.
  Cycles done = 0;
};

/// One run of an instruction that goes through L1.
struct Request {
  const TracedRequest& traced;
  std::span<const TracedLine> lines;
  std::uint32_t warp;
  Transfer transfer;  // With no bytes yet.
};

/// When a load's data has arrived, or a store's has left.
struct Reply {
  Cycles served = 0;  // By L1.
  Cycles time = 0;
  bool comes_from_l2 = false;
};

/// The units of one SM.
class Sm {
 public:
  Sm(const Setting& setting, std::uint64_t seed)
      : memory(setting.card, setting.megahertz, seed),
        lines(setting.l1_bytes, setting.locality.l2_bytes),
        code(setting.is_first_launch) {}

  Server& pipe(int scheduler, Pipe kind) {
    return pipes_[kind == Pipe::load_store ? 0 : scheduler][static_cast<int>(kind)];
  }

  /// Returns when a pipe of the scheduler's own has taken the instruction in.
  Cycles compute(Cycles now, int scheduler, const Cost& cost);
  void read_registers(Cycles now, int scheduler, BankReads reads);
  /// Returns when shared memory or L1 has served a warp's load or store.
  Cycles access(Cycles now, int scheduler, Cycles wavefronts);
  /// The same for global or local memory. A miss takes `miss_cost` longer.
  Reply load(Cycles now, int scheduler, Cycles wavefronts, Request request, Cycles miss_cost = 0);
  /// Or the outward half of an atomic.
  Reply store(Cycles now, int scheduler, Cycles wavefronts, Request request);
  /// One that does not go through L1.
  Timing cp_async(Cycles now, int scheduler, const TracedOperation& operation,
                  const Transfer& transfer);
  /// A copy by TMA that this SM issues. A multicast also takes its receivers' ports.
  Timing copy(Cycles now, const TracedOperation& operation, Transfer transfer,
              std::span<Sm> cluster);
  /// A tcgen05 MMA, copy or commit. A pair's takes the tensor cores of both SMs.
  Timing tcgen05(Cycles now, const TracedOperation& operation, std::span<Sm> cluster);
  /// One warp's quarter of a wgmma of `n` columns.
  Timing wgmma(Cycles now, const TracedOperation& operation, int scheduler, int n);

  /// For how long each unit has been busy, by its name. Of the four schedulers, the busiest counts.
  [[nodiscard]] std::vector<std::pair<std::string_view, Cycles>> use() const;

  MemoryPath memory;
  LineHistory lines;
  InstructionCache code;
  std::array<std::array<Server, kRegisterBanks>, kSchedulers> banks{};
  std::array<Server, kSchedulers> branches{};
  std::array<AccessQueue, kSchedulers> accesses{};
  Server barriers;
  std::array<Cycles, kSchedulers> issued{};  // Instructions.

 private:
  // Gives the MMA its place in a queue that holds only so many.
  static Timing enqueue(std::deque<Cycles>& starts, Cycles now, Cycles end, Cycles work);

  std::array<std::array<Server, kPipes>, kSchedulers> pipes_{};
  Server copy_requests_;
  Calendar deliveries_;  // From L1, to the loads that have waited for L2.
  Server tensor_core_;
  std::array<Cycles, kSchedulers> wgmma_ends_{};
  Server from_other_sms_;
  std::optional<Cycles> tensor_map_at_;
  Cycles mmas_done_at_ = 0;
  Cycles tensor_math_ = 0;  // Less than its busy time, if shared memory holds it back.
  Cycles operand_reads_ = 0;
  std::array<std::deque<Cycles>, kSchedulers> queued_mmas_;
};

}  // namespace sim::profile
