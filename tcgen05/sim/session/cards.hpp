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
  int megahertz;         // Its top clock,
  int tensor_megahertz;  // and the same while the tensor cores are in use.
  std::uint64_t l2_bytes;
  double l2_terabytes;         // A second, to all SMs together,
  double shared_l2_terabytes;  // the same if several of them read each byte,
  double held_l2_terabytes;    // and the same if L2 can hold all the bytes that they share.
  double dram_terabytes;       // A second, as a kernel can reach it.
  double dram_nanoseconds;     // The least that a miss in L2 adds.
  // For one warp's instruction.
  double exponential_interval;
  double fp64_interval;
  double mma_sync_interval;  // Of 16 x 8 x 16 in fp16.
};

inline constexpr Card kB200{.name = "b200",
                            .arch = 100,
                            .sms = 148,
                            .megahertz = 1965,
                            .tensor_megahertz = 1965,
                            .l2_bytes = 126 << 20,
                            .l2_terabytes = 14.2,
                            .shared_l2_terabytes = 16.8,
                            .held_l2_terabytes = 16.8,
                            .dram_terabytes = 7.2,
                            .dram_nanoseconds = 185,
                            .exponential_interval = 8,
                            .fp64_interval = 2,
                            .mma_sync_interval = 8};

inline constexpr Card kH200{.name = "h200",
                            .arch = 90,
                            .sms = 132,
                            .megahertz = 1980,
                            .tensor_megahertz = 1805,
                            .l2_bytes = 60 << 20,
                            .l2_terabytes = 9.1,
                            .shared_l2_terabytes = 12.2,
                            .held_l2_terabytes = 15.5,
                            .dram_terabytes = 4.68,
                            .dram_nanoseconds = 158,
                            .exponential_interval = 8,
                            .fp64_interval = 2,
                            .mma_sync_interval = 6};

inline constexpr Card kB300 = [] {
  Card card = kB200;
  card.name = "b300";
  card.arch = 103;
  card.exponential_interval = 4;
  card.fp64_interval = 64;
  return card;
}();

inline constexpr Card kH100 = [] {
  Card card = kH200;
  card.name = "h100";
  card.l2_bytes = 50 << 20;
  card.dram_terabytes *= 3.35 / 4.8;  // The two cards' ratings.
  return card;
}();

inline constexpr std::array kCards{kB200, kB300, kH100, kH200};

/// What --profile and the options beside it ask for.
struct ProfilePlan {
  std::string journal{};  // Where each launch's profile is appended; empty if none is wanted.
  std::size_t card = 0;   // Its place in kCards.
  int megahertz = 0;      // 0 leaves it to the card.
  bool samples = false;
  bool wants_timeline = false;
};

}  // namespace sim
