#include "common/dense_schedule.hpp"

#include <algorithm>

namespace fmha::detail {
namespace {

// The fewest streams that leave under a sixteenth of an even number of rounds empty.
int streams_per_group(int tiles, int ctas) {
  int size = 1;
  while ((2 * ctas - 1 - (size * tiles - 1) % (2 * ctas)) * 16 > size * tiles) ++size;
  return size;
}

}  // namespace

void Schedule::plan(const Problem& problem, const Tiling& tiling, int sms) {
  const int tiles = divide_up(problem.queries, tiling.rows());
  const int streams = problem.batch * problem.heads;
  ctas_ = std::min(streams * tiles, sms);
  by_length_ = tiles > 1 && problem.band.last_key(0) < problem.band.keys - 1;

  // The last group takes the streams that are left over too.
  const int group_size = by_length_ ? std::min(streams_per_group(tiles, ctas_), streams) : streams;
  last_group_ = streams / group_size - 1;
  gap_ = (ctas_ - group_size * tiles % ctas_) % ctas_;
  tiles_ = Divisor(tiles);
  group_size_ = Divisor(group_size);
  last_group_size_ = Divisor(streams - last_group_ * group_size);

  heads_ = Divisor(problem.heads);
  heads_per_kv_head_ = Divisor(problem.heads / problem.kv_heads);
}

}  // namespace fmha::detail
