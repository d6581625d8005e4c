// What is particular to the dense e4m3 kernels, which on Hopper transpose V into the workspace.

#include <cuda_runtime_api.h>

#include <string_view>

#include "coded_batch.hpp"

namespace fmha::host {
namespace {

std::vector<const detail::KernelRow*> dense_kernels() {
  auto kernels = fp8_kernels_of_this_device();
  std::erase_if(kernels, [](const detail::KernelRow* row) {
    return !std::string_view(row->name).starts_with("Dense");
  });
  return kernels;
}

class DenseE4m3 : public testing::TestWithParam<const detail::KernelRow*> {
 protected:
  static testing::AssertionResult is_solved(const std::vector<Lengths>& lengths, int heads,
                                            const Arguments& options) {
    const Heads shape{.heads = heads,
                      .kv_heads = heads,
                      .dim = 16,
                      .value_dim = GetParam()->kernel.tiling.value_slice};
    const CodedBatch batch(random_batch(lengths, shape, options), Type::e4m3, Type::e4m3);
    return is_accurate(batch.real(), batch.solve(kDense, GetParam()));
  }
};

// The later heads' V is transposed while attention runs. The workspace starts as NaN, so reading it
// too soon shows.
TEST_P(DenseE4m3, TakesMoreHeadsThanOneWave) {
  int sms = 0;
  ASSERT_EQ(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0), cudaSuccess);
  const Lengths lengths{.queries = 5, .keys = 300};
  EXPECT_TRUE(is_solved({lengths, lengths, lengths}, sms + 1, {}));
}

TEST_P(DenseE4m3, GivesZerosWhereAWindowLiesPastTheLastKey) {
  EXPECT_TRUE(is_solved({{.queries = 600, .keys = 40}}, 2,
                        {.mask = Mask::causal_top_left, .window = {.left = 30}}));
}

INSTANTIATE_TEST_SUITE_P(, DenseE4m3, testing::ValuesIn(dense_kernels()), name_of_kernel);

}  // namespace
}  // namespace fmha::host
