#include "schedule/batch.hpp"

#include <algorithm>
#include <cmath>

namespace fmha::detail {
namespace {

// Two units for each SM even out sequences of differing lengths.
constexpr int kUnitsPerSm = 2;

// For packed queries, the most that any lengths can take.
double boxes_per_kv_head(const Packing& packing, const Problem& problem, const Sequences& given) {
  const auto count = static_cast<double>(given.count);
  const double token_blocks =
      given.query_offsets == nullptr
          ? count * divide_up(problem.queries, packing.tokens)
          : (problem.queries + count * (packing.tokens - 1)) / packing.tokens;
  return token_blocks * packing.boxes_per_group.value();
}

// The fewest boxes, and among those the most heads to a box.
Packing choose_packing(const Problem& problem, const Sequences& given, int rows) {
  const int group = problem.heads / problem.kv_heads;
  const auto with = [&](int heads) {
    return Packing{.group = group,
                   .heads = Divisor(heads),
                   .tokens = rows / heads,
                   .boxes_per_group = Divisor(divide_up(group, heads))};
  };
  Packing best = with(std::min(group, rows));
  for (int heads = best.heads.value() - 1; heads > 0; --heads) {
    if (const Packing other = with(heads);
        boxes_per_kv_head(other, problem, given) < boxes_per_kv_head(best, problem, given))
      best = other;
  }
  return best;
}

int key_capacity(const Arguments& arguments) {
  const Shape& k = arguments.k.shape;
  const PageTable& pages = arguments.sequences.pages;
  if (pages.data == nullptr) return static_cast<int>(k.seq);
  return k.batch == 0 ? 0 : static_cast<int>(std::min(pages.columns * k.seq, kMaxExtent));
}

// Equal units run in rounds, so the best number of splits is one that fills its last round.
int uniform_splits(std::int64_t units, int blocks, int most_splits, int sms) {
  constexpr int kMostRounds = 8;
  constexpr int kBlocksPerStart = 2;  // What a unit's start and its part cost.
  constexpr double kWorthwhile = 0.95;
  const auto rounds = [&](int splits) { return (units * splits + sms - 1) / sms; };
  const auto time = [&](int splits) {
    return static_cast<double>(rounds(splits) * (divide_up(blocks, splits) + kBlocksPerStart));
  };
  int best = 1;
  for (int round = 1; round <= kMostRounds; ++round) {
    const auto splits = static_cast<int>(std::min<std::int64_t>(round * sms / units, most_splits));
    if (splits > best && time(splits) < kWorthwhile * time(best)) best = splits;
  }
  return best;
}

Status too_large() {
  return {Status::Code::unsupported,
          "the batch has more than 2^30 tiles, or rows times splits; divide it"};
}

}  // namespace

Status describe_batch(const Arguments& arguments, const Problem& problem, const Tiling& tiling,
                      int sms, bool may_split, Batch& batch) {
  Sequences given = arguments.sequences;
  if (given.query_offsets == nullptr) given.count = problem.batch;
  if (given.pages.stride == 0) given.pages.stride = given.pages.columns;
  batch = Batch();
  batch.tiling = tiling;
  batch.packing = choose_packing(problem, given, tiling.tile_rows);
  batch.given = given;
  batch.key_capacity = key_capacity(arguments);
  batch.most_splits = may_split ? arguments.splits.value_or(kMaxSplits) : 1;
  batch.target_units = arguments.splits ? 0 : kUnitsPerSm * sms;

  const int slices = divide_up(problem.value_dim, tiling.value_slice);
  const double boxes = boxes_per_kv_head(batch.packing, problem, given) +
                       2.0 * batch.packing.boxes_per_group.value();
  double units = (boxes + static_cast<double>(given.count)) * problem.kv_heads * slices;
  if (units > kMaxCount) return too_large();
  batch.units_per_tile_group = problem.kv_heads * slices;

  Sequence& longest = batch.uniform;
  longest.queries = problem.queries;
  longest.keys = batch.key_capacity;
  const int blocks = batch.blocks(longest, problem.masking);
  batch.most_splits = batch.splits(blocks, 1);
  if (is_uniform(given)) {
    units = 1.0 * problem.batch * batch.unsplit_units(problem.queries);
    if (!arguments.splits)
      batch.most_splits =
          uniform_splits(static_cast<std::int64_t>(units), blocks, batch.most_splits, sms);
  }
  double parts = 1.0 * problem.batch * problem.queries * problem.heads * batch.most_splits;
  if (batch.most_splits == 1) {
    parts = 0;
  } else if (is_uniform(given) || batch.target_units == 0) {
    units *= batch.most_splits;
  } else {
    units += batch.target_units;
    parts = std::min(parts, 1.0 * batch.target_units * tiling.rows() / slices);
  }
  if (units > kMaxCount || parts > kMaxCount) return too_large();

  batch.most_units = static_cast<int>(units);
  batch.most_parts = static_cast<int>(parts);
  longest.splits = batch.most_splits;
  longest.first_unit = batch.most_units / problem.batch;
  longest.first_part = batch.most_parts / problem.batch;
  longest.first_row = longest.first_part / longest.splits;
  return {};
}

std::size_t place_in_workspace(Batch& batch, const Problem& problem, void* workspace) {
  std::size_t used = 0;
  const auto place = [&]<class T>(T*& array, std::size_t count) {
    array = workspace == nullptr || count == 0
                ? nullptr
                : reinterpret_cast<T*>(static_cast<std::byte*>(workspace) + used);
    used += (count * sizeof(T) + 15) / 16 * 16;
  };
  const bool is_planned = !is_uniform(batch.given);
  place(batch.part_outputs, static_cast<std::size_t>(batch.most_parts) * problem.value_dim);
  place(batch.part_totals, batch.most_parts);
  place(batch.planned, is_planned ? batch.last_entry() + 1 : 0);
  place(batch.meeting, is_planned || batch.most_parts > 0 ? 1 : 0);
  return used;
}

}  // namespace fmha::detail
