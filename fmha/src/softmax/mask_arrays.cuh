#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cuda/annotated_ptr>
#include <type_traits>

#include "problem/config.cuh"
#include "problem/masks.hpp"

// Applies the caller's arrays to a thread's scores. mask.cuh describes a `Fragment`.
//
// Each thread reads its own rows from global memory, since shared memory has no room for a tile of
// bias. A block for which the arrays are known to change nothing never comes here.
namespace fmha::detail {

/// Where a thread's scores lie.
template <class Fragment>
struct ScorePlace {
  TensorRow rows[Fragment::kRows];  // A padding row stands on one that exists.
  int first_key;                    // Of the tile of scores, and a multiple of kWordKeys.
  int thread_key;                   // Within that tile.
};

/// `keys` are those of the sequence. Whatever lies past them is added too, and is masked later.
template <class Stored, class Fragment>
TCGEN05_DEVICE void apply_bias(float (&scores)[Fragment::kValues], const MaskArray& bias,
                               const ScorePlace<Fragment>& place, int keys) {
  constexpr int kLength = std::min<int>(Fragment::kNeighbours, 16 / sizeof(Stored));
  constexpr int kBytes = kLength * sizeof(Stored);
  struct alignas(kBytes) Vector {
    std::conditional_t<kBytes == 2, std::uint16_t, std::uint32_t> words[(kBytes + 3) / 4];
  };
  const int key = place.first_key + place.thread_key;
  const Stored* rows[Fragment::kRows];
#pragma unroll
  for (int slot = 0; slot < Fragment::kRows; ++slot)
    rows[slot] = bias.row<Stored>(place.rows[slot]) + key;
#pragma unroll
  for (int first = 0; first < Fragment::kValues; first += kLength) {
    // The kernels with short blocks have wide outputs, and no registers for all the loads at once.
    if (Fragment::kValues <= 32 && first * sizeof(Stored) == 64) __syncwarp();
    Vector vector{};
    if (Fragment::key(first) < keys - key)
      vector = *reinterpret_cast<const Vector*>(rows[Fragment::slot(first)] + Fragment::key(first));
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      const std::uint32_t word = vector.words[i * sizeof(Stored) / 4];
      float& score = scores[first + i];
      if constexpr (std::is_same_v<Stored, std::uint8_t>) {
        if ((word & 0xFFU << i % 4 * 8) == 0) score = -INFINITY;
      } else if constexpr (std::is_same_v<Stored, __half>) {
        score += __half2float(__ushort_as_half(static_cast<std::uint16_t>(word >> i % 2 * 16)));
      } else if constexpr (std::is_same_v<Stored, __nv_bfloat16>) {
        score += __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xFFFF0000U);
      } else {
        score += __uint_as_float(word);
      }
    }
  }
}

/// Blocks go from the last to the first, so this asks L2 for the rows' bias of the block before. A
/// bias for each head is too large to stay there, and a softmax would otherwise wait for DRAM.
template <class Fragment>
TCGEN05_DEVICE void prefetch_bias(const MaskArrays& masks, const ScorePlace<Fragment>& place) {
  constexpr int kKeys = Fragment::kValues / Fragment::kRows * Fragment::kThreadsPerRow;
  constexpr int kLineBytes = 128;
  if (masks.blocks.is_given() || place.first_key == 0) return;
  const int size = masks.bias_type == Type::u8 ? 1 : (masks.bias_type == Type::fp32 ? 4 : 2);
#pragma unroll 1
  for (int byte = place.thread_key / Fragment::kNeighbours * kLineBytes; byte < kKeys * size;
       byte += Fragment::kThreadsPerRow * kLineBytes) {
#pragma unroll
    for (int slot = 0; slot < Fragment::kRows; ++slot) {
      const auto* row = masks.bias.row<std::byte>(place.rows[slot]);
      cuda::apply_access_property(row + ((place.first_key - kKeys) * size + byte), 1,
                                  cuda::access_property::normal{});
    }
  }
}

template <class Fragment>
TCGEN05_DEVICE void apply_alibi(float (&scores)[Fragment::kValues], const MaskArray& slopes,
                                const ScorePlace<Fragment>& place, const auto& work) {
  float slope[Fragment::kRows];
  float distance[Fragment::kRows];  // From the thread's first key to the row's own.
#pragma unroll
  for (int slot = 0; slot < Fragment::kRows; ++slot) {
    const TensorRow row = place.rows[slot];
    slope[slot] = *slopes.row<float>({.batch = work.sequence(), .token = 0, .head = row.head});
    distance[slot] = static_cast<float>(work.own_key(row) - place.first_key - place.thread_key);
  }
#pragma unroll
  for (int i = 0; i < Fragment::kValues; ++i) {
    const int slot = Fragment::slot(i);
    scores[i] =
        fmaf(-slope[slot], fabsf(distance[slot] - static_cast<float>(Fragment::key(i))), scores[i]);
  }
}

/// A word whose bits from `count` on are set.
TCGEN05_DEVICE std::uint32_t bits_from(int count) {
  return __funnelshift_lc(0, ~0U, std::max(count, 0));
}

/// Ranges, blocks and trees each come down to a bit for each key.
template <class Fragment>
TCGEN05_DEVICE void hide_keys(float (&scores)[Fragment::kValues], const MaskArrays& masks,
                              const ScorePlace<Fragment>& place, const auto& work) {
  constexpr int kRows = Fragment::kRows;
  constexpr int kWords = Fragment::kValues / kRows * Fragment::kThreadsPerRow / kWordKeys;
  std::uint32_t visible[kRows][kWords];
#pragma unroll
  for (int slot = 0; slot < kRows; ++slot) {
    int2 range{0, INT_MAX};
    if (masks.ranges.is_given()) range = *masks.ranges.row<int2>(place.rows[slot]);
    const int begin = std::max(range.x, 0) - place.first_key;
    const int end = std::max(range.y, 0) - place.first_key;
#pragma unroll
    for (int word = 0; word < kWords; ++word)
      visible[slot][word] =
          bits_from(begin - word * kWordKeys) & ~bits_from(end - word * kWordKeys);
  }
  if (masks.blocks.is_given()) {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      TensorRow row = place.rows[slot];
      row.token = masks.block_queries.divide(row.token).quotient;
      const auto* states = masks.blocks.row<std::uint8_t>(row);
#pragma unroll
      for (int word = 0; word < kWords; ++word) {
        const int key = std::min(place.first_key + word * kWordKeys, work.bounds().keys - 1);
        if (states[masks.block_keys.divide(key).quotient] == kHiddenBlock) visible[slot][word] = 0;
      }
    }
  }
  if (masks.tree.is_given()) {
    const int first_bit = place.first_key - work.first_tree_key();
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      const auto* words = masks.tree.row<std::uint32_t>(place.rows[slot]);
      const auto load = [&](int word) {
        const auto index = static_cast<unsigned>((first_bit >> 5) + word);
        return index < static_cast<unsigned>(masks.tree_words) ? words[index] : ~0U;
      };
#pragma unroll
      for (int word = 0; word < kWords; ++word)
        visible[slot][word] &= __funnelshift_r(load(word), load(word + 1), first_bit);
    }
  }
#pragma unroll
  for (int i = 0; i < Fragment::kValues; ++i) {
    const std::uint32_t bits =
        visible[Fragment::slot(i)][Fragment::key(i) / kWordKeys] >> place.thread_key;
    if ((bits & 1U << Fragment::key(i) % kWordKeys) == 0) scores[i] = -INFINITY;
  }
}

/// The sequence has keys, and the query tile has rows.
template <class Fragment, class WorkTile>
TCGEN05_DEVICE void apply_mask_arrays(float (&scores)[Fragment::kValues], const WorkTile& work,
                                      const ScorePlace<Fragment>& place) {
  const MaskArrays& masks = work.masks();
  if (masks.bias.is_given()) {
    const int keys = work.bounds().keys;
    prefetch_bias(masks, place);
    if (masks.bias_type == Type::u8) {
      apply_bias<std::uint8_t>(scores, masks.bias, place, keys);
    } else if (masks.bias_type == Type::fp32) {
      apply_bias<float>(scores, masks.bias, place, keys);
    } else {
      with_half_type<typename WorkTile::Types>(masks.bias_type == Type::fp16, [&]<class Half> {
        apply_bias<Half>(scores, masks.bias, place, keys);
      });
    }
  }
  if (masks.slopes.is_given()) apply_alibi(scores, masks.slopes, place, work);
  if (masks.ranges.is_given() || masks.blocks.is_given() || masks.tree.is_given())
    hide_keys(scores, masks, place, work);
}

}  // namespace fmha::detail
