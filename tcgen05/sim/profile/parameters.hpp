#pragma once

// The timing model's figures that all cards share, in SM cycles. docs/profiler.md gives each one's
// source, and session/cards.hpp has the rest.
namespace sim::profile {

using Cycles = double;

inline constexpr int kSchedulers = 4;
inline constexpr Cycles kLaunch = 5000;
inline constexpr Cycles kCtaReplacement = 1200;
inline constexpr Cycles kTakenBranch = 12;

inline constexpr Cycles kPassingWait = 24;  // Until a try_wait on an ended phase has its result.
inline constexpr Cycles kMbarrierWakeUp = 52;
inline constexpr Cycles kBarrierWakeUp = 37;

inline constexpr double kSharedBytesPerCycle = 128;
inline constexpr Cycles kSharedLatency = 29;  // Also of a hit in L1, or in the constant cache.
inline constexpr Cycles kL2Latency = 260;
inline constexpr Cycles kTmaLatency = 170;  // Beyond that of a load.

inline constexpr Cycles kMufuInterval = 8;
inline constexpr Cycles kMufuLatency = 18;
inline constexpr Cycles kTmemLatency = 31;  // Beyond half a cycle for each register.

inline constexpr int kQueuedMmas = 6;
inline constexpr Cycles kMmaLatency = 104 - kMbarrierWakeUp;
inline constexpr Cycles kPairLatency = 34;
inline constexpr Cycles kWgmmaLatency = 65;
inline constexpr Cycles kTmemCopy = 64;

/// How far a warp may run ahead of a unit that takes its instructions from a queue.
inline constexpr Cycles kQueueDepth = 16;
/// Until such a unit has read an instruction's operands.
inline constexpr Cycles kOperandRead = 10;

}  // namespace sim::profile
