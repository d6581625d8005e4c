// Turns the parts that the general kernel left in the workspace into rows of `out`.

#include "common/call.hpp"
#include "common/join.cuh"
#include "common/softmax.cuh"
#include "common/unit.cuh"

namespace fmha::detail {
namespace {

struct JoinParameters {
  Problem problem;
  Batch batch;
  Type out_type;
};

__global__ void join(const __grid_constant__ JoinParameters in) {
  const auto& [problem, batch, out_type] = in;
  follow_previous_kernel();
  for (int index = first_row_of_warp();; index += rows_per_round()) {
    const Found found = find_sequence<&Sequence::first_row>(batch, index);
    const Sequence& sequence = found.sequence;
    if (sequence.queries == 0) return;
    const int row = index - sequence.first_row;
    const std::int64_t first_part = sequence.first_part + row * sequence.splits;
    const Query query{.token = sequence.first_query + row / problem.heads,
                      .head = row % problem.heads,
                      .exists = true};
    const int entry = batch.given.query_offsets == nullptr ? found.index : 0;

    const Join parts(sequence.splits, problem.scoring.scale,
                     [&](int part) { return in.batch.part_totals[first_part + part]; });
    const PartTotal total = parts.total();
    const RowResult result =
        with_sink(in.problem, query.head, fmaf(total.anchor, problem.scoring.scale, total.rest));
    if (tcgen05::lane_index() == 0) store_lse(problem, entry, query, result.lse);
    const std::int64_t start = offset_of(problem.out_strides, entry, query.token, query.head);
    parts.mix(
        problem.value_dim, problem.unnormalized ? exp2f(total.rest) : result.multiplier,
        [&](int part, int column) {
          return load4(in.batch.part_outputs, Type::fp32,
                       (first_part + part) * in.problem.value_dim + column);
        },
        [&](int column, float4 values) {
          store4(in.problem.out, in.out_type, start + column, values);
        });
  }
}

}  // namespace

Status join_splits(const Call& call) {
  return launch(
      join, join_grid(call.batch.most_rows, call.device.sms),
      JoinParameters{
          .problem = call.problem, .batch = call.batch, .out_type = call.arguments.out.type},
      call.stream);
}

}  // namespace fmha::detail
