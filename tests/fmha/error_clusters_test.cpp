// Each test plants a kernel's fault in the reference's answer.

#include "error_clusters.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "reference.hpp"

namespace fmha::host {
namespace {

using std::int64_t;
using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;

class ErrorClusters : public testing::Test {
 protected:
  static constexpr int64_t kDim = 32;
  static constexpr int64_t kHeads = 2;

  static Tensor random(int64_t seq, unsigned seed) {
    return random_tensor({.seq = seq, .heads = kHeads, .dim = kDim}, Type::bf16, seed);
  }

  // What a right kernel gives for the problem as a faulty one sees it.
  static Results<float> answer(const Problem& seen) {
    const Results<double> exact = reference(seen);
    Results<float> results{.out = {}, .lse = {exact.lse.begin(), exact.lse.end()}};
    for (const double value : exact.out)
      results.out.push_back(from_bits(to_bits(value, Type::bf16), Type::bf16));
    return results;
  }

  static auto tokens(auto& values, int64_t first, int64_t end) {
    return std::span(values).subspan(first * kHeads * kDim, (end - first) * kHeads * kDim);
  }

  std::vector<std::string> locate(const Results<float>& results) {
    return locate_errors(problem, results, reference(problem));
  }

  Problem problem{.q = random(300, 1), .k = random(300, 2), .v = random(300, 3)};
};

TEST_F(ErrorClusters, RoundingIsNoCluster) {
  EXPECT_THAT(locate(answer(problem)), Contains(HasSubstr("no rows, columns or key tiles")));
}

TEST_F(ErrorClusters, FindsABlockOfRowsAndColumns) {
  Results<float> results = answer(problem);
  for (int64_t query = 32; query < 64; ++query)
    std::fill_n(&results.out[(query * kHeads + 1) * kDim + 16], 8, 0);
  EXPECT_THAT(locate(results),
              IsSupersetOf({"wrong rows: 32 of 600: queries 32-63; heads 1", "wrong columns: 16-23",
                            "key tiles of 64: none stands out"}));
}

TEST_F(ErrorClusters, FindsALostProduct) {
  Problem seen = problem;
  std::ranges::fill(tokens(seen.v.values, 128, 256), 0);
  EXPECT_THAT(
      locate(answer(seen)),
      Contains("key tiles of 64: 2-3 (keys 128-255), as if lost, repeated or wrongly scaled"));
}

TEST_F(ErrorClusters, FindsASkippedLastTile) {
  Problem seen = problem;
  seen.k.shape.seq = seen.v.shape.seq = 256;
  const auto lines = locate(answer(seen));
  EXPECT_THAT(lines, Contains(HasSubstr("key tiles of 64: 4 (keys 256-299), as if lost")));
  EXPECT_THAT(lines, Contains(HasSubstr("rows with a wrong LSE: 600 of 600")));
}

TEST_F(ErrorClusters, FindsTheTileThatSpreadsNanUnderAMask) {
  problem.options.mask = Mask::causal;
  Problem seen = problem;
  tokens(seen.v.values, 200, 201)[7] = NAN;
  EXPECT_THAT(locate(answer(seen)),
              IsSupersetOf({HasSubstr("queries 200-299; heads 0"), HasSubstr("wrong columns: 7"),
                            HasSubstr("3 (keys 192-255), which every wrong row sees")}));
}

TEST_F(ErrorClusters, BlamesNoTileForAWrongScale) {
  Results<float> results = answer(problem);
  for (float& value : results.out) value *= 1.007F;
  EXPECT_THAT(locate(results),
              IsSupersetOf({HasSubstr("queries all; heads all"), HasSubstr("none stands out")}));
}

}  // namespace
}  // namespace fmha::host
