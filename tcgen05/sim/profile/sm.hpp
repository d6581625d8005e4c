#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <span>

#include "sim/profile/instruction_cache.hpp"
#include "sim/profile/memory_path.hpp"
#include "sim/profile/pipes.hpp"
#include "sim/trace/trace.hpp"

namespace sim::profile {

/// When an asynchronous operation happens.
struct Timing {
  Cycles accepted = 0;  // The warp that issues it can go on.
  Cycles start = 0;     // Its unit is busy with it from here,
  Cycles end = 0;       // to here.
  Cycles done = 0;
};

/// The units of one SM.
class Sm {
 public:
  Sm(const Card& card, int megahertz, bool is_code_cold)
      : memory(card, megahertz), code(is_code_cold) {}

  Server& pipe(int scheduler, Pipe kind) {
    return pipes_[kind == Pipe::load_store ? 0 : scheduler][static_cast<int>(kind)];
  }

  /// Returns when a pipe of the scheduler's own has taken the instruction in.
  Cycles compute(Cycles now, int scheduler, const Cost& cost);
  void read_registers(Cycles now, int scheduler, BankReads reads);
  /// Returns when shared memory or L1 has served a warp's load or store.
  Cycles access(Cycles now, int scheduler, Cycles wavefronts);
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
  InstructionCache code;
  std::array<std::array<Server, kRegisterBanks>, kSchedulers> banks{};
  std::array<Server, kSchedulers> branches{};
  Server barriers;
  std::array<Cycles, kSchedulers> issued{};  // Instructions.

 private:
  // Gives the MMA its place in a queue that holds only so many.
  static Timing enqueue(std::deque<Cycles>& starts, Cycles now, Cycles end, Cycles work);

  std::array<std::array<Server, kPipes>, kSchedulers> pipes_{};
  Server copy_requests_;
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
