#pragma once

#include <layout/row.cuh>

#include "common/output.cuh"
#include "common/softmax.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::sm90 {

/// Transposes a 4 x 4 matrix of which each of four neighbouring lanes holds a row.
TCGEN05_DEVICE void transpose_in_quad(std::uint32_t (&words)[4]) {
#pragma unroll
  for (int bit = 1; bit <= 2; bit *= 2) {
    const bool upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & bit) != 0) continue;
      const std::uint32_t received =
          __shfl_xor_sync(~0U, upper ? words[low] : words[low | bit], bit);
      words[low] = upper ? received : words[low];
      words[low | bit] = upper ? words[low | bit] : received;
    }
  }
}

/// Writes one of a thread's two rows straight from registers, which leaves all of shared memory to
/// the operands. The four threads of a row trade values first, so that each stores 16 bytes.
template <class Element, int kValues>
TCGEN05_DEVICE void write_row(const float (&o)[kValues], int slot, RowResult result,
                              const auto& parameters, const auto& work, Query query) {
  using Columns = Share<2 * kValues>;
  const auto pair = [&](int group) {
    const int i = 4 * group + 2 * slot;
    return float2{o[i] * result.multiplier, o[i + 1] * result.multiplier};
  };
  if (Columns::thread_column() == 0) work.store_total(parameters, query, result);

  if (work.writes_fp32(parameters)) [[unlikely]] {
    const auto out = work.template output<float>(parameters, query, Columns::thread_column());
#pragma unroll
    for (int group = 0; group < kValues / 4; ++group)
      out.store(Columns::key(4 * group), pair(group));
    return;
  }
  const auto out = work.template output<Element>(parameters, query, 4 * Columns::thread_column());
#pragma unroll
  for (int first = 0; first < kValues / 4; first += 4) {
    std::uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i)
      words[i] = layout::pack<Element>(pair(first + i).x, pair(first + i).y);
    transpose_in_quad(words);
    out.store(Columns::key(4 * first), uint4{words[0], words[1], words[2], words[3]});
  }
}

}  // namespace fmha::detail::sm90
