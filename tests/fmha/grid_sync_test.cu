// GridSync, also in grids that cannot all run at once.

#include "schedule/grid_sync.cuh"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "support/device_buffer.hpp"

namespace fmha::detail {
namespace {

using support::check;

constexpr int kMaxCtas = 400;
constexpr int kSharedBytes = 200 * 1024;  // So that an SM holds one CTA.

struct Record {
  int claims;
  int plan;
  int plan_seen[kMaxCtas];
  int tickets[kMaxCtas];
  int parts[kMaxCtas];
  int total_seen[kMaxCtas];
  GridSync::Rank ranks[kMaxCtas];
};

__global__ void synchronise(GridSync sync, Record* record, int round) {
  const bool is_first = sync.claim();
  if (is_first) {
    atomicAdd(&record->claims, 1);
    record->plan = round;
  }
  sync.enter(is_first);
  record->plan_seen[blockIdx.x] = record->plan;
  record->tickets[blockIdx.x] = sync.take_ticket();
  record->parts[blockIdx.x] = round * static_cast<int>(blockIdx.x + 1);
  const GridSync::Rank rank = record->ranks[blockIdx.x] = sync.finish();
  int total = 0;
  for (unsigned cta = 0; rank.count > 0 && cta < gridDim.x; ++cta) total += record->parts[cta];
  record->total_seen[blockIdx.x] = total;
}

bool counts_from_zero(std::vector<int> numbers) {
  std::vector<int> expected(numbers.size());
  std::iota(expected.begin(), expected.end(), 0);
  std::ranges::sort(numbers);
  return numbers == expected;
}

// Returns how many CTAs stayed.
int check_record(const Record& record, int ctas, int round) {
  EXPECT_EQ(record.claims, round);
  const auto stayed =
      static_cast<int>(std::count_if(record.ranks, record.ranks + ctas,
                                     [](const GridSync::Rank& rank) { return rank.count > 0; }));
  std::vector<int> ranks;
  for (int cta = 0; cta < ctas; ++cta) {
    EXPECT_EQ(record.plan_seen[cta], round);
    if (record.ranks[cta].count == 0) continue;
    EXPECT_EQ(record.ranks[cta].count, stayed);
    EXPECT_EQ(record.total_seen[cta], round * ctas * (ctas + 1) / 2);
    ranks.push_back(record.ranks[cta].index);
  }
  EXPECT_TRUE(counts_from_zero(ranks));
  EXPECT_TRUE(counts_from_zero({record.tickets, record.tickets + ctas}));
  return stayed;
}

// `owner` stands for the workspace in the choice of a gate.
void check_grids(const void* owner) {
  int sms = 0;
  check(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
  check(
      cudaFuncSetAttribute(synchronise, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes));
  for (const int ctas : {1, sms, sms + 1, kMaxCtas}) {
    const support::DeviceBuffer workspace(std::vector<int>(16, -1));
    const support::DeviceBuffer record(std::vector<Record>(1));
    for (int round = 1; round <= 3; ++round) {
      WorkspaceArena arena(workspace.data());
      GridSync sync;
      sync.reserve(arena, true);
      ASSERT_TRUE(sync.prepare(owner, nullptr).ok());
      synchronise<<<ctas, 1, kSharedBytes>>>(sync, record.data(), round);
      const int stayed = check_record(record.download()[0], ctas, round);
      EXPECT_TRUE(stayed >= 1 && stayed <= sms) << stayed << " of " << ctas;
    }
  }
}

TEST(GridSync, NeedsNeitherACleanWorkspaceNorAllCtasAtOnce) {
  const std::vector<char> owners(4 * kGridGates);
  ASSERT_GE(gate_of_workspace(owners.data()), 0);
  check_grids(owners.data());

  std::vector<int> gates;
  for (const char& owner : owners) {
    if (const int gate = gate_of_workspace(&owner); gate >= 0) gates.push_back(gate);
  }
  EXPECT_TRUE(counts_from_zero(gates)) << "no two workspaces may share a gate";
  ASSERT_EQ(gate_of_workspace(&owners.back()), -1);
  check_grids(&owners.back());
}

}  // namespace
}  // namespace fmha::detail
