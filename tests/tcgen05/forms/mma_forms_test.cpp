#include <gtest/gtest.h>

#include <algorithm>

#include "mma_problem.hpp"
#include "support/device_buffer.hpp"

namespace forms {
namespace {

constexpr int kFill = 1;

int place_of(const MmaForm& form) {
  return static_cast<int>(std::ranges::find(kMmaForms.all, form) - kMmaForms.all);
}

class Mma : public testing::TestWithParam<tcgen05::Kind> {};

TEST_P(Mma, EveryFormComputesItsProduct) {
  if (support::sm_version() != 100) GTEST_SKIP() << "only sm_100a has all of these forms";
  int count = 0;
  for (int index = 0; index < MmaForms::kCount; ++index) {
    const MmaForm& form = kMmaForms.all[index];
    if (form.kind != GetParam()) continue;
    MmaProblem problem(form, index);
    Memories memories = problem.memories();
    // A collector must be filled before it is used.
    MmaForm filling = form;
    filling.collector = kFill;
    const bool reuses = form.collector > kFill;
    run_mmas(memories, problem.operands(), reuses ? place_of(filling) : index, reuses ? index : -1);
    EXPECT_EQ(problem.fault_in(memories, reuses ? 2 : 1), "")
        << "form " << index << ": " << describe(problem.spec())
        << (form.from_tmem ? ", TS" : ", SS") << (form.masked ? ", masked" : "");
    ++count;
  }
  EXPECT_GE(count, 32);
}

// Only sm_107 has ti16, and the simulator lacks that target.
std::vector<tcgen05::Kind> simulated_kinds() {
  std::vector<tcgen05::Kind> kinds(std::begin(tcgen05::kKinds), std::end(tcgen05::kKinds));
  std::erase(kinds, tcgen05::Kind::ti16);
  return kinds;
}

INSTANTIATE_TEST_SUITE_P(, Mma, testing::ValuesIn(simulated_kinds()),
                         [](const auto& kind) { return name_of(kind.param); });

// 384 plain forms, 128 block-scaled ones and 512 with .ws.
static_assert(kMmaForms.all[MmaForms::kCount - 1].ctas != 0, "the list must be full");

}  // namespace
}  // namespace forms
