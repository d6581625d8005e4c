#include <algorithm>

#include "api/validate.hpp"
#include "epilogue/combine.cuh"
#include "epilogue/output.cuh"
#include "problem/device.hpp"
#include "problem/launch.cuh"

namespace fmha {
namespace detail {
namespace {

constexpr int kWarps = 4;

Grid grid_for(const Shape& shape, int sms) {
  constexpr int kCtasPerSm = 16;
  const std::int64_t rows = shape.batch * shape.heads * shape.seq;
  return {
      .ctas = static_cast<int>(least((rows + kWarps - 1) / kWarps, std::int64_t{sms} * kCtasPerSm)),
      .threads = kWarps * tcgen05::kWarpThreads};
}

// Without the shape, so that all fit among a kernel's parameters.
struct CompactPart {
  const void* data;
  const float* lse;
  Strides strides;
  Type type;
};

struct MergeParameters {
  CompactPart parts[kMaxMergedParts];
  int count;
  Output out;
  float* lse;
};

// A warp reads all that it needs of a row before it writes there, so the result may replace a part.
__global__ void merge_parts(const __grid_constant__ MergeParameters in) {
  const Shape& shape = in.out.shape;
  follow_previous_kernel();
  for (std::int64_t row = std::int64_t{blockIdx.x} * kWarps + tcgen05::warp_index();
       row < shape.batch * shape.heads * shape.seq; row += std::int64_t{gridDim.x} * kWarps) {
    const auto token = static_cast<int>(row % shape.seq);
    const auto head = static_cast<int>(row / shape.seq % shape.heads);
    const auto batch = static_cast<int>(row / shape.seq / shape.heads);
    const Join parts(in.count, kLog2E, [&](int part) {
      const float lse = in.parts[part].lse[row];
      return PartTotal{.anchor = lse, .rest = lse == -INFINITY ? -INFINITY : 0};
    });
    const PartTotal total = parts.total();
    if (in.lse != nullptr && tcgen05::lane_index() == 0)
      in.lse[row] = fmaf(total.rest, kLn2, total.anchor);
    parts.mix(
        static_cast<int>(shape.dim), 1,
        [&](int index, int column) {
          const CompactPart& part = in.parts[index];
          return load4(part.data, part.type, offset_of(part.strides, batch, token, head) + column);
        },
        [&](int column, float4 values) {
          store4(in.out.data, in.out.type, offset_of(in.out.strides, batch, token, head) + column,
                 values);
        });
  }
}

}  // namespace
}  // namespace detail

Status merge(std::span<const Part> parts, const Output& out, float* lse, CUstream_st* stream) {
  if (Status status = detail::validate(parts, out, lse);
      !status.ok() || detail::is_empty(out.shape))
    return status;
  detail::MergeParameters in{.parts = {}, .count = 0, .out = out, .lse = lse};
  detail::NamedPointer pointers[2 * detail::kMaxMergedParts + 2] = {{"out.data", out.data},
                                                                    {"lse", lse}};
  for (const Part& part : parts) {
    in.parts[in.count++] = {
        .data = part.out.data, .lse = part.lse, .strides = part.out.strides, .type = part.out.type};
    pointers[2 * in.count] = {"a part's out.data", part.out.data};
    pointers[2 * in.count + 1] = {"a part's lse", part.lse};
  }
  detail::DeviceInfo device;
  detail::DeviceScope scope;
  if (Status status = detail::find_device(pointers, device); !status.ok()) return status;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return detail::launch(detail::merge_parts, detail::grid_for(out.shape, device.sms), in, stream);
}

}  // namespace fmha
