#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cuda/cmath>

#include <fmha/cache.hpp>

#include "epilogue/output.cuh"
#include "problem/device.hpp"
#include "problem/launch.cuh"

// A warp takes one head of one token at a time: of k, of v or of q.
//
// A `Coder` says how the cache holds values. Its `for_row<Element>(is_key, row)` gives a function
// from a new token's element, or a float, to what is stored.
namespace fmha::detail::appending {

using std::int64_t;

inline constexpr int kWarps = 8;

TCGEN05_HOST_DEVICE inline int64_t rows_of(const Input& tensor) {
  return tensor.data == nullptr ? 0 : tensor.shape.batch * tensor.shape.seq * tensor.shape.heads;
}

TCGEN05_DEVICE TensorRow row_at(const Shape& shape, int64_t index) {
  const auto heads = static_cast<int>(shape.heads);
  const auto seq = static_cast<int>(shape.seq);
  const auto token = static_cast<int>(index) / heads;
  return {.batch = token / seq, .token = token % seq, .head = static_cast<int>(index) % heads};
}

TCGEN05_DEVICE bool has_room(const Append& job, int length) {
  int64_t room = job.k_cache.shape.seq * (job.pages.data == nullptr ? 1 : job.pages.columns);
  if (job.rotary.cos.data != nullptr) room = std::min(room, job.rotary.cos.shape.seq);
  return length >= 0 && length + job.k.shape.seq <= std::min<int64_t>(room, INT32_MAX);
}

template <class Element>
struct Unchanged {
  TCGEN05_DEVICE Element operator()(Element value) const { return value; }
};

// Copies a row, and turns its first `pairs`. A position that the tables lack gives NaN.
template <class Element>
TCGEN05_DEVICE void copy_row(const Input& from, TensorRow from_row, const Output& to,
                             TensorRow to_row, const Rotary& rotary, int pairs, int64_t position,
                             const auto& code) {
  using Stored = decltype(code(0.F));
  const auto* source = static_cast<const Element*>(from.data) + offset_of(from.strides, from_row);
  auto* target = static_cast<Stored*>(to.data) + offset_of(to.strides, to_row);
  const auto entry = [&](const Input& table, int pair) -> float {
    if (position < 0 || position >= table.shape.seq) return NAN;
    const int64_t at = position * table.strides.seq + pair;
    if (table.type == Type::fp32) return static_cast<const float*>(table.data)[at];
    return static_cast<const Element*>(table.data)[at];
  };
  for (int pair = tcgen05::lane_index(); pair < pairs; pair += tcgen05::kWarpThreads) {
    const int first = rotary.interleaved ? 2 * pair : pair;
    const int second = first + (rotary.interleaved ? 1 : pairs);
    const float x = source[first];
    const float y = source[second];
    const float cos = entry(rotary.cos, pair);
    const float sin = entry(rotary.sin, pair);
    target[first] = code(x * cos - y * sin);
    target[second] = code(x * sin + y * cos);
  }
  for (int i = 2 * pairs + tcgen05::lane_index(); i < from.shape.dim; i += tcgen05::kWarpThreads)
    target[i] = code(source[i]);
}

template <class Element, class Coder>
__global__ void __launch_bounds__(kWarps* tcgen05::kWarpThreads)
    append_rows(const __grid_constant__ Append job, const __grid_constant__ Coder coder) {
  wait_for_previous_kernel();
  const int64_t threads = int64_t{gridDim.x} * blockDim.x;
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  for (int64_t i = thread; i < job.k.shape.batch; i += threads) {
    const int length = job.key_lengths[i];
    job.new_key_lengths[i] =
        has_room(job, length) ? length + static_cast<int>(job.k.shape.seq) : -1;
  }

  const int pairs = job.rotary.cos.data == nullptr ? 0 : static_cast<int>(job.rotary.cos.shape.dim);
  const int64_t key_rows = rows_of(job.k);
  for (int64_t index = thread / tcgen05::kWarpThreads; index < 2 * key_rows + rows_of(job.q);
       index += threads / tcgen05::kWarpThreads) {
    if (index >= 2 * key_rows) {
      const TensorRow row = row_at(job.q.shape, index - 2 * key_rows);
      const int64_t position =
          int64_t{job.key_lengths[row.batch]} + (job.queries_advance ? row.token : 0);
      copy_row<Element>(job.q, row, job.rotated_q, row, job.rotary, pairs, position,
                        Unchanged<Element>{});
      continue;
    }
    const bool is_key = index < key_rows;
    const TensorRow row = row_at(job.k.shape, is_key ? index : index - key_rows);
    const int length = job.key_lengths[row.batch];
    if (!has_room(job, length)) continue;
    TensorRow slot{.batch = row.batch, .token = length + row.token, .head = row.head};
    if (job.pages.data != nullptr) {
      const auto page_tokens = static_cast<int>(job.k_cache.shape.seq);
      slot.batch = job.pages.data[row.batch * job.pages.stride + slot.token / page_tokens];
      slot.token %= page_tokens;
      if (slot.batch < 0 || slot.batch >= job.k_cache.shape.batch) continue;
    }
    copy_row<Element>(is_key ? job.k : job.v, row, is_key ? job.k_cache : job.v_cache, slot,
                      job.rotary, is_key ? pairs : 0, length + row.token,
                      coder.template for_row<Element>(is_key, row));
  }
}

template <class Coder>
Status launch(const Append& arguments, const Coder& coder, const DeviceInfo& device,
              CUstream_st* stream) {
  constexpr int kCtasPerSm = 8;
  Append job = arguments;
  job.pages.stride = std::max(job.pages.stride, job.pages.columns);
  const auto ctas = std::clamp<int64_t>(cuda::ceil_div(2 * rows_of(job.k) + rows_of(job.q), kWarps),
                                        1, int64_t{device.sms} * kCtasPerSm);
  return tcgen05::launch(
      job.k.type == Type::bf16 ? append_rows<__nv_bfloat16, Coder> : append_rows<__half, Coder>,
      {.grid = static_cast<unsigned>(ctas),
       .block = kWarps * tcgen05::kWarpThreads,
       .dependent = true,
       .stream = stream},
      job, coder);
}

}  // namespace fmha::detail::appending
