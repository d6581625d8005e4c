#include "schedule/static_schedule.hpp"

#include <algorithm>

namespace fmha::detail {
namespace {

// The fewest streams that leave under a sixteenth of an even number of rounds empty.
int streams_per_group(int tiles, int ctas, int fewest) {
  int size = fewest;
  while ((2 * ctas - 1 - (size * tiles - 1) % (2 * ctas)) * 16 > size * tiles) ++size;
  return size;
}

}  // namespace

void Schedule::plan(const Problem& problem, const Tiling& tiling, int sms) {
  const int tiles = divide_up(problem.queries, tiling.rows());
  const int streams = problem.batch * problem.heads;
  ctas_ = std::min(streams * tiles, sms);
  by_length_ = tiles > 1 && problem.band.last_key(0) < problem.band.keys - 1;

  // Under a window most tiles are equally long, so the few short ones of several streams must come
  // together to fill a round. Only a window's worth of each stream's keys is in use at a time.
  constexpr int kStreamsUnderAWindow = 8;
  const int fewest = problem.band.first_key(problem.queries / 2) > 0 ? kStreamsUnderAWindow : 1;
  // The last group takes the streams that are left over too.
  const int group_size =
      by_length_ ? std::min(streams_per_group(tiles, ctas_, fewest), streams) : streams;
  last_group_ = streams / group_size - 1;
  gap_ = (ctas_ - group_size * tiles % ctas_) % ctas_;
  tiles_ = Divisor(tiles);
  group_size_ = Divisor(group_size);
  last_group_size_ = Divisor(streams - last_group_ * group_size);

  heads_ = Divisor(problem.heads);
  heads_per_kv_head_ = Divisor(problem.heads / problem.kv_heads);
}

}  // namespace fmha::detail
