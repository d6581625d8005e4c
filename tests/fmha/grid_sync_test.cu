// The meeting of a call's CTAs, also in grids that cannot all run at once.

#include "schedule/grid_sync.cuh"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/device_buffer.hpp"

namespace fmha::detail {
namespace {

using support::check;

constexpr int kMostCtas = 400;
constexpr int kSharedBytes = 200 * 1024;  // So that an SM holds one CTA.

struct Minutes {
  Meeting meeting;
  int openers;
  int agenda;
  int agenda_seen[kMostCtas];
  int contributions[kMostCtas];
  int total_seen[kMostCtas];
  Seat seats[kMostCtas];
};

__global__ void meet(Minutes* minutes, int round) {
  const Delegate delegate(minutes->meeting);
  const bool opens = delegate.claim();
  if (opens) {
    atomicAdd(&minutes->openers, 1);
    minutes->agenda = round;
  }
  delegate.enter(opens);
  minutes->agenda_seen[blockIdx.x] = minutes->agenda;
  minutes->contributions[blockIdx.x] = round * static_cast<int>(blockIdx.x + 1);
  const Seat seat = minutes->seats[blockIdx.x] = delegate.finish();
  int total = 0;
  for (unsigned cta = 0; seat.count > 0 && cta < gridDim.x; ++cta)
    total += minutes->contributions[cta];
  minutes->total_seen[blockIdx.x] = total;
}

// Returns how many stayed.
int check_minutes(const Minutes& minutes, int ctas, int round) {
  EXPECT_EQ(minutes.openers, round);
  const auto stayed = static_cast<int>(std::count_if(
      minutes.seats, minutes.seats + ctas, [](const Seat& seat) { return seat.count > 0; }));
  std::vector<int> seats;
  for (int cta = 0; cta < ctas; ++cta) {
    EXPECT_EQ(minutes.agenda_seen[cta], round);
    if (minutes.seats[cta].count == 0) continue;
    EXPECT_EQ(minutes.seats[cta].count, stayed);
    EXPECT_EQ(minutes.total_seen[cta], round * ctas * (ctas + 1) / 2);
    seats.push_back(minutes.seats[cta].index);
  }
  std::vector<int> every_seat(stayed);
  std::iota(every_seat.begin(), every_seat.end(), 0);
  std::ranges::sort(seats);
  EXPECT_EQ(seats, every_seat);
  return stayed;
}

TEST(Meeting, NeedsNeitherACleanWorkspaceNorAllCtasAtOnce) {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  check(cudaFuncSetAttribute(meet, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
  for (const int ctas : {1, sms, sms + 1, kMostCtas}) {
    std::vector<Minutes> blank(1);
    blank[0].meeting = {
        .claimed = 7, .opened = 7, .attendance = ~0ULL, .early_leavers = 9, .units_taken = 9};
    const support::DeviceBuffer on_device(blank);
    for (int round = 1; round <= 3; ++round) {
      meet<<<ctas, 1, kSharedBytes>>>(on_device.data(), round);
      const Minutes minutes = on_device.download()[0];
      const int stayed = check_minutes(minutes, ctas, round);
      EXPECT_TRUE(stayed >= 1 && stayed <= sms) << stayed << " of " << ctas;
      EXPECT_EQ(minutes.meeting.units_taken, 0);
    }
  }
}

}  // namespace
}  // namespace fmha::detail
