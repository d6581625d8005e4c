#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace sim {

/// What the timing model knows of one card. docs/profiler.md gives each figure's source, and
/// profile/parameters.hpp has those that all cards share. Intervals and latencies are in SM cycles.
struct Card {
  std::string_view name;
  int arch;
  int sms;
  int megahertz;  // Its top clock.
  std::uint64_t l2_bytes;
  double l2_terabytes;      // A second, to all SMs together.
  double dram_terabytes;    // A second, as a kernel can reach it.
  double dram_nanoseconds;  // What a miss in L2 adds.
  double port_bytes;        // A cycle, between L2 and one SM.
  // For one warp's instruction.
  double exponential_interval;
  double fp64_interval;
  double mma_sync_interval;  // Of 16 x 8 x 16 in fp16.
};

inline constexpr std::array kCards{Card{.name = "b200",
                                        .arch = 100,
                                        .sms = 148,
                                        .megahertz = 1965,
                                        .l2_bytes = 126 << 20,
                                        .l2_terabytes = 11.8,
                                        .dram_terabytes = 7.2,
                                        .dram_nanoseconds = 195,
                                        .port_bytes = 128,
                                        .exponential_interval = 8,
                                        .fp64_interval = 2,
                                        .mma_sync_interval = 8},
                                   Card{.name = "b300",
                                        .arch = 103,
                                        .sms = 148,
                                        .megahertz = 1965,
                                        .l2_bytes = 126 << 20,
                                        .l2_terabytes = 11.8,
                                        .dram_terabytes = 7.2,
                                        .dram_nanoseconds = 195,
                                        .port_bytes = 128,
                                        .exponential_interval = 4,
                                        .fp64_interval = 64,
                                        .mma_sync_interval = 8},
                                   Card{.name = "h100",
                                        .arch = 90,
                                        .sms = 132,
                                        .megahertz = 1980,
                                        .l2_bytes = 50 << 20,
                                        .l2_terabytes = 7.7,
                                        .dram_terabytes = 3.13,
                                        .dram_nanoseconds = 120,
                                        .port_bytes = 64,
                                        .exponential_interval = 8,
                                        .fp64_interval = 2,
                                        .mma_sync_interval = 6.5},
                                   Card{.name = "h200",
                                        .arch = 90,
                                        .sms = 132,
                                        .megahertz = 1980,
                                        .l2_bytes = 50 << 20,
                                        .l2_terabytes = 7.7,
                                        .dram_terabytes = 4.48,
                                        .dram_nanoseconds = 120,
                                        .port_bytes = 64,
                                        .exponential_interval = 8,
                                        .fp64_interval = 2,
                                        .mma_sync_interval = 6.5}};

/// What --profile and the options beside it ask for.
struct ProfilePlan {
  std::string journal{};  // Where each launch's profile is appended; empty if none is wanted.
  std::size_t card = 0;   // Its place in kCards.
  int megahertz = 0;
  bool samples = false;
  bool wants_timeline = false;
};

}  // namespace sim
