#pragma once

#include "epilogue/output.cuh"
#include "sm90/config.cuh"

// The two ways from an accumulator to global memory. A whole warp makes each call.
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

/// Writes one of a thread's two rows straight from registers, to `output_from(column)`. For a
/// 16-bit type the four threads of a row exchange values first, so that each stores 16 bytes.
template <class Element, int kValues>
TCGEN05_DEVICE void write_row(const float (&o)[kValues], int slot, float multiplier,
                              const auto& output_from) {
  using Columns = Fragment<2 * kValues>;
  const auto pair = [&](int group) {
    const int i = 4 * group + 2 * slot;
    return float2{o[i] * multiplier, o[i + 1] * multiplier};
  };
  if constexpr (std::is_same_v<Element, float>) {
    const OutputRow<float> out = output_from(Columns::first_column());
#pragma unroll
    for (int group = 0; group < kValues / 4; ++group)
      out.store(Columns::key(4 * group), pair(group));
  } else {
    const OutputRow<Element> out = output_from(4 * Columns::first_column());
#pragma unroll
    for (int first = 0; first < kValues / 4; first += 4) {
      std::uint32_t words[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        words[i] = round_output<Element>(pair(first + i).x, pair(first + i).y);
      transpose_in_quad(words);
      out.store(Columns::key(4 * first), uint4{words[0], words[1], words[2], words[3]});
    }
  }
}

/// Hands a warp's rows to TMA, through a stage of its own. The warp goes on while they are written,
/// so it needs `bulk_wait_group` before it exits.
template <class Element, class Staged, layout::SmemLayout kStage, int kValues>
TCGEN05_DEVICE void write_staged(const float (&o)[kValues], const RowResult (&results)[2],
                                 layout::SmemTile<Staged, kStage>& stage,
                                 const tcgen05::StoreMap& map, tcgen05::Coordinates<4> origin) {
  constexpr int kColumns = kStage.columns;
#pragma unroll
  for (int first = 0; first < 2 * kValues; first += kColumns, origin.at[0] += kColumns) {
    tcgen05::bulk_wait_group_read();
    __syncwarp();
#pragma unroll
    for (int column = 0; column < kColumns; column += wgmma::kDepth) {
      std::uint32_t words[wgmma::kOperandWords];
#pragma unroll
      for (int i = 0; i < wgmma::kOperandWords; ++i) {
        const float* pair = &o[(first + column) / 2 + 2 * i];
        const float multiplier = results[i % 2].multiplier;
        words[i] = round_output<Element>(pair[0] * multiplier, pair[1] * multiplier);
      }
      layout::store_fragment(stage, words, 0, column);
    }
    tcgen05::fence_proxy_async();
    __syncwarp();
    if (tcgen05::elect_one()) {
      layout::store(stage, map, origin);
      tcgen05::bulk_commit_group();
    }
  }
}

}  // namespace fmha::detail::sm90
