#pragma once

#include <cstdint>

// The timing model's figures that all cards share, in SM cycles. A quoted name is that of the probe
// in bench/model which gives the figure. docs/profiler.md has the other sources, and
// session/cards.hpp the figures that differ between cards.
namespace sim::profile {

using Cycles = double;

inline constexpr int kSchedulers = 4;

// "cta". An SM starts CTAs one after another, each in the longer of the last two times.
inline constexpr Cycles kLaunch = 3000;
inline constexpr Cycles kCtaReplacement = 255;  // And this for each warp:
inline constexpr Cycles kWarpReplacement = 4;
inline constexpr Cycles kCtaStart = 156;
inline constexpr Cycles kWarpStart = 7.2;

// "straight" and "jumps". The caches fetch code in blocks.
inline constexpr Cycles kTakenBranch = 10;
inline constexpr Cycles kOtherLanes = 18;  // "branch": more, to turn to lanes that have diverged.
inline constexpr Cycles kBranchInterval = 5.4;   // Between one scheduler's taken branches.
inline constexpr std::uint32_t kCodeBlock = 32;  // Instructions, which are 512 bytes.
inline constexpr std::size_t kL0Blocks = 16;
inline constexpr std::size_t kL1Sets = 16;
inline constexpr std::size_t kL1Ways = 4;
inline constexpr std::uint32_t kPreloadedBlocks = 128;  // A launch fetches these before it starts.
inline constexpr Cycles kL0Miss = 10;
inline constexpr Cycles kL1Miss = 58;
// "slow_code": once straight code has missed, L1 keeps one block ahead of it, and takes this long.
inline constexpr Cycles kFetchAhead = 89;
// "first_run": the same in a kernel's first launch, and what a block that is not preloaded adds.
inline constexpr Cycles kFirstFetch = 96;
inline constexpr Cycles kColdMiss = 656;
// "first_constants": the first read of 64 bytes of the parameters, and of another constant.
inline constexpr Cycles kParameterMiss = 105;
inline constexpr Cycles kConstantMiss = 550;

// "rate/fma": each of the two register banks delivers one operand a cycle, within this time.
inline constexpr Cycles kOperandWindow = 3;
// "mix": a wide or high integer product keeps its scheduler for this long.
inline constexpr Cycles kWideProductSlots = 3;
// "wgmma". A running MMA keeps its accumulator in the registers, and its operands in shared memory.
// It leaves the other instructions these intervals, and this share of shared memory's cycles.
inline constexpr Cycles kIntervalBesideWgmma = 4;
inline constexpr Cycles kMufuIntervalBesideWgmma = 10.7;
inline constexpr double kSharedBesideWgmma = 0.3;
inline constexpr Cycles kWgmmaLatency = 48;

// "sync", "barrier" and "fence".
inline constexpr Cycles kPassingWait = 45;  // Until a try_wait on an ended phase has its result.
inline constexpr Cycles kMbarrierWakeUp = 27;
inline constexpr Cycles kBarrierArrival = 2;
inline constexpr Cycles kBarrierWakeUp = 14;
inline constexpr Cycles kClusterBarrierWakeUp = 60;
inline constexpr Cycles kToOtherSm = 80;
inline constexpr double kToOtherSmBytesPerCycle = 18;
// "turn": after a store of the warp's, such a fence first has L2 acknowledge all the SM's stores.
inline constexpr Cycles kGpuFence = 250;

// "latency", "chase", "read", "write", "add" and "tma".
inline constexpr double kSharedBytesPerCycle = 128;
inline constexpr Cycles kSharedLatency = 23;  // Also of a hit in the constant cache.
// "few_warps" and "running_ahead". One warp gets only every other wavefront. Each scheduler queues
// a few accesses, and takes this long to hand over each register that one reads.
inline constexpr Cycles kOwnWavefront = 2;
inline constexpr std::size_t kQueuedAccesses = 8;
inline constexpr Cycles kOperandTransfer = 2;
inline constexpr Cycles kL1Latency = 30;
inline constexpr Cycles kL2Latency = 275;
inline constexpr Cycles kFarthestSm = 34;      // "turn/load": more, for the SM that ends a launch.
inline constexpr Cycles kAtomicLatency = 107;  // Beyond that of a load.
// "add" and "add_to_lines": at one line, and this for each sector. Many lines work this many apart.
inline constexpr Cycles kAtomicInterval = 3.1;
inline constexpr Cycles kAtomicSector = 0.4;
inline constexpr double kLinesThatTakeTurns = 4.5;
inline constexpr Cycles kTmaLatency = 10;  // Beyond that of a load.
inline constexpr Cycles kTensorMapFetch = 550;
inline constexpr double kPortBytesIn = 128;  // A cycle, between L2 and one SM.
inline constexpr double kPortBytesOut = 32;
// "after_stores": a miss waits for this share of the stores that are queued at the port.
inline constexpr double kBehindStores = 0.35;
// "write" and "elementwise": writes and misses share this part of L2's bandwidth for hits.
inline constexpr double kL2FillShare = 0.52;
inline constexpr double kLeastL2Request = 56;    // A shorter read costs L2 as much as these bytes.
inline constexpr double kDramTurnaround = 0.13;  // What it loses if reads and writes are equal.
inline constexpr double kDramSpreadNanoseconds = 40;
inline constexpr double kDramQueueNanoseconds = 55;
inline constexpr double kMixedQueue = 2.5;  // Times as long, if reads and writes are equal.

// "gather" and "scatter". A sector at a random place costs DRAM as much as these bytes of a stream.
inline constexpr double kScatteredRead = 116;
inline constexpr double kScatteredWrite = 290;
// "chase" and "read" with --once: a launch's first miss in L2 takes this much longer.
inline constexpr Cycles kFirstMiss = 500;
// "elementwise" and "waves": a launch that has used global memory takes this much longer to end.
inline constexpr Cycles kLastFence = 400;
// "waves": CTAs of one SM that end within this share of their lives are replaced together.
inline constexpr double kEndTogether = 0.2;

// "cp_async" and "burst": it asks for this many lines a cycle, and keeps shared memory for this
// share of its time.
inline constexpr double kCopiedLinesPerCycle = 1.5;
inline constexpr double kSharedDuringCopy = 0.5;
// "rows/copy": one that goes through L1 keeps it for all its wavefronts, and this much longer.
inline constexpr Cycles kCopyThatHits = 1.3;
inline constexpr Cycles kCopyThatMisses = 2.8;

inline constexpr Cycles kMufuInterval = 8;
inline constexpr Cycles kMufuLatency = 17;

inline constexpr Cycles kTmemLatency = 31;  // Beyond half a cycle for each register.
inline constexpr int kQueuedMmas = 6;
inline constexpr Cycles kMmaLatency = 104 - kMbarrierWakeUp;
inline constexpr Cycles kPairLatency = 34;
inline constexpr double kTmemCopyBytesPerCycle = 64;
inline constexpr Cycles kTmemShift = 64;

/// How far a warp may run ahead of a unit that takes its instructions from a queue,
inline constexpr Cycles kQueueDepth = 16;
/// and ahead of its stores to global memory or another SM.
inline constexpr Cycles kStoreQueueDepth = 512;
/// Until such a unit has read an instruction's operands.
inline constexpr Cycles kOperandRead = 10;

}  // namespace sim::profile
