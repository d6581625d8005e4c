#include "common/schedule.hpp"

#include <algorithm>

namespace fmha::detail {
namespace {

constexpr double kMaxUnits = 1 << 30;

int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

// The fewest streams that leave under a sixteenth of an even number of rounds empty.
int streams_per_group(int tiles, int ctas) {
  int size = 1;
  while ((2 * ctas - 1 - (size * tiles - 1) % (2 * ctas)) * 16 > size * tiles) ++size;
  return size;
}

}  // namespace

Status Schedule::plan(const Call& call, const Tiling& tiling) {
  const Problem& problem = call.problem;
  const int slices = divide_up(problem.value_dim, tiling.value_slice);
  const int tiles = divide_up(problem.queries, tiling.rows);
  if (1.0 * problem.batch * problem.heads * slices * tiles > kMaxUnits) {
    return {Status::Code::unsupported, "q has more than 2^30 tiles of " +
                                           std::to_string(tiling.rows) + " rows; split the batch"};
  }
  const int streams = problem.batch * problem.heads * slices;
  ctas_ = std::min(streams * tiles, call.device.sms);
  by_length_ = tiles > 1 && problem.band.last_key(0) < problem.band.keys - 1;

  // The last group takes the streams that are left over too.
  const int group_size = by_length_ ? std::min(streams_per_group(tiles, ctas_), streams) : streams;
  last_group_ = streams / group_size - 1;
  gap_ = (ctas_ - group_size * tiles % ctas_) % ctas_;
  tiles_ = Divisor(tiles);
  group_size_ = Divisor(group_size);
  last_group_size_ = Divisor(streams - last_group_ * group_size);
  slices_ = Divisor(slices);
  heads_ = Divisor(problem.heads);
  heads_per_kv_head_ = Divisor(problem.heads / problem.kv_heads);
  return {};
}

}  // namespace fmha::detail
