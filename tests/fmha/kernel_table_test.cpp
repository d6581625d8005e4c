#include "api/kernel_table.hpp"

#include <gtest/gtest.h>

#include <string>

namespace fmha::detail {
namespace {

constexpr std::int32_t kNeverRead = 0;
constexpr Arguments kRagged{.sequences = {.key_lengths = &kNeverRead}};

std::string chosen(int capability, int queries, int dim, int value_dim, Arguments arguments = {},
                   int keys = 4096) {
  arguments.q.shape = {.batch = 8, .seq = queries, .heads = 32, .dim = dim};
  arguments.k.shape = {.batch = 8, .seq = keys, .heads = 8, .dim = dim};
  arguments.v.shape = {.batch = 8, .seq = keys, .heads = 8, .dim = value_dim};
  return choose_kernel({.arguments = arguments,
                        .problem = make_problem(arguments),
                        .device = {.capability = capability, .sms = 132},
                        .stream = nullptr,
                        .has_workspace = true})
      .name;
}

TEST(KernelTable, EachHeadDimGetsTheNarrowestKernel) {
  for (const int capability : {90, 100}) {
    EXPECT_EQ(chosen(capability, 4096, 72, 72), "Dense128");
    EXPECT_EQ(chosen(capability, 4096, 64, 136), "Dense256");
    EXPECT_EQ(chosen(capability, 4096, 192, 128), "Varlen192");
    EXPECT_EQ(chosen(capability, 4096, 192, 192, kRagged), "Varlen256");
    EXPECT_EQ(chosen(capability, 4096, 64, 512, kRagged), "Varlen256");
    EXPECT_EQ(chosen(capability, 8, 128, 128, kRagged), "Decode128");
    EXPECT_EQ(chosen(capability, 1, 512, 512), "Varlen512");
  }
  EXPECT_EQ(chosen(90, 4096, 512, 512), "Dense512");
  EXPECT_EQ(chosen(100, 4096, 512, 512), "Varlen512");
  EXPECT_EQ(chosen(100, 1, 128, 128, {.p_storage = PStorage::smem}), "Smem128");
  EXPECT_EQ(chosen(100, 4096, 256, 256, {.splits = 1, .batch_invariant = true}), "Varlen256");
}

TEST(KernelTable, HopperHasKernelsForShortWork) {
  EXPECT_EQ(chosen(90, 1, 128, 128), "WarpDecode128");
  EXPECT_EQ(chosen(90, 1, 128, 128, {}, 1 << 17), "Decode128");
  EXPECT_EQ(chosen(90, 1, 128, 128, {.batch_invariant = true}), "Decode128");
  EXPECT_EQ(chosen(90, 49, 32, 32, {}, 49), "Short64");
  EXPECT_EQ(chosen(90, 4096, 64, 64, {}, 77), "Short64");
  EXPECT_EQ(chosen(90, 64, 128, 128, {}, 64), "Short128");
  EXPECT_EQ(chosen(90, 96, 128, 128, {}, 96), "Dense128");
}

TEST(KernelTable, BlackwellSwapsTheOperandsOfFewRows) {
  EXPECT_EQ(chosen(100, 1, 64, 64), "Swapped64");
  EXPECT_EQ(chosen(100, 4, 128, 128, kRagged), "Swapped128");
  EXPECT_EQ(chosen(100, 5, 128, 128, kRagged), "Decode128");
  EXPECT_EQ(chosen(100, 1, 128, 128, {.batch_invariant = true}), "Decode128");
}

TEST(KernelTable, HopperInterleavesUnlessTheMaximaAreNeeded) {
  EXPECT_EQ(chosen(90, 4096, 64, 64), "Dense64Interleaved");
  EXPECT_EQ(chosen(90, 4096, 64, 64, kRagged), "Varlen64Interleaved");
  EXPECT_EQ(chosen(90, 4096, 64, 64, {.unnormalized = true}), "Dense64");
  EXPECT_EQ(chosen(90, 4096, 64, 64, {.splits = 1, .batch_invariant = true}), "Dense64");
  EXPECT_EQ(chosen(90, 4096, 64, 64, {.unnormalized = true, .splits = 2}), "Varlen64");
}

}  // namespace
}  // namespace fmha::detail
