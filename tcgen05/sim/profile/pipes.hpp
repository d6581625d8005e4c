#pragma once

#include <cstdint>

#include "sim/profile/parameters.hpp"
#include "sim/profile/sass.hpp"
#include "sim/session/cards.hpp"

namespace sim::profile {

/// What executes an instruction. Each scheduler has its own, except that an SM's four share the
/// last.
enum class Pipe : std::uint8_t {
  none,
  fma,
  multiply,  // The half of the FMA pipe that also takes integers and 16-bit floats.
  alu,
  fp64,
  tensor,
  mufu,
  tmem,
  load_store,
};
inline constexpr std::size_t kPipes = 9;

/// The instructions at which a trace's events happen.
enum class Anchor : std::uint8_t {
  none,
  mbarrier_arrive,
  mbarrier_wait,
  barrier,
  mma,  // Or anything else that goes through the tensor core's queue.
  copy,
  operation_wait,
  exit,
};

struct Cost {
  Pipe pipe = Pipe::none;
  Cycles interval = 0;              // For how long it holds its pipe, unless a trace knows better.
  Cycles latency = kSharedLatency;  // Until it frees its write scoreboard, once the pipe is done.
  Cycles issue_slots = 1;
  int registers = 1;  // That an access reads: its address, and what it stores.
  bool is_gpu_fence = false;
  bool is_spill = false;  // Or another access to local memory.

  [[nodiscard]] bool is_arithmetic() const { return pipe >= Pipe::fma && pipe <= Pipe::fp64; }
  /// Whether a warp can hand it over while the pipe is still busy.
  [[nodiscard]] bool is_queued() const { return pipe >= Pipe::mufu; }
};

Cost cost_of(const Sass& instruction, const Card& card);
Anchor anchor_of(const Sass& instruction);

}  // namespace sim::profile
