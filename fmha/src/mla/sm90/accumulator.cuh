#pragma once

#include "mla/sm90/storage.cuh"

namespace fmha::detail::mla::sm90 {

/// The output's columns for `kParts` neighbouring slots of each block, from `kFirstPart` on. A
/// whole warpgroup makes each call.
template <class K, int kFirstPart, int kParts>
struct Accumulator {
  using Element = typename K::Element;
  using Columns = Fragment<K::kSlotChannels>;

  // An initialiser would become a loop, which forces an array out of registers. MMAs overwrite it.
  float sums[kParts][Columns::kValues];

  /// Issues P V as one group. The slot that was read as K is read again, transposed, as V.
  TCGEN05_DEVICE void multiply(int part, const Panels<Element, 1>& weights,
                               const typename Storage<K>::Slot& slot, bool accumulate) {
    wgmma::mma(sums[part], weights, layout::transposed(slot), accumulate);
  }

  TCGEN05_DEVICE void rescale(const float (&factors)[2]) {
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int i = 0; i < Columns::kValues; ++i) sums[part][i] *= factors[Columns::slot(i)];
    }
  }

  /// Writes the tile's result as `storage.row_ends` say, and gives back `slots`, which its last
  /// MMAs have read. `group` is the warpgroup's barrier.
  TCGEN05_DEVICE void write(const Params& params, Storage<K>& storage, Tile tile,
                            const int (&slots)[kParts], int group) {
    const auto give_back = [&] {
#pragma unroll
      for (int part = 0; part < kParts; ++part) storage.queue.give_back(slots[part]);
    };
    const bool is_narrow = std::is_same_v<Element, __nv_bfloat16> &&
                           params.schedule.narrows_pieces && tile.has(Tile::kIsPartial) &&
                           tile.has(Tile::kEndsPiece);
    const bool as_fp32 = is_fp32(params.problem, tile) && !is_narrow;
    if (as_fp32) give_back();
    const int row = opaque(Columns::row(0));
    const RowEnd* ends = storage.row_ends + row;
    float factors[2] = {ends[0].factors.own, ends[Columns::kRowStep].factors.own};
    // A tile that resumes goes round twice, so that the unrolled code is there only once.
#pragma unroll 1
    for (bool resumes = tile.has(Tile::kResumes);; resumes = false) {
      if (is_narrow && !resumes)
        choose_scales(factors, own_partial(params.schedule, tile).scales + row);
      rescale(factors);
      if (!resumes) break;
      add_earlier(own_partial(params.schedule, tile).out + row, ends);
      factors[0] = factors[1] = 1;
    }
    if (as_fp32) return write_fp32(ends);
    tcgen05::bar_sync(group, tcgen05::kWarpgroupThreads);  // Each warp's MMAs read whole slots.
    if (is_narrow) {
      stage<__half>(storage, slots);
    } else {
      stage<Element>(storage, slots);
    }
    write_staged(storage, slots, K::kSlotChannels * (is_narrow ? sizeof(float) : sizeof(Element)));
    if constexpr (K::kSharesSlots) Queue<K>::end_accesses();
    give_back();
  }

 private:
  static constexpr int kFirstColumn = kFirstPart * K::kSlotChannels;

  // Calls `visit(two sums, their place in row)` along one of the thread's rows, unless it is
  // padding.
  TCGEN05_DEVICE void for_each_pair(int slot, const RowEnd& end, float* row, const auto& visit) {
    if (end.destination != nullptr) {
      __builtin_assume(__isGlobal(row));
      row += kFirstColumn + opaque(Columns::first_column());
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
#pragma unroll
        for (int i = 2 * slot; i < Columns::kValues; i += 4) {
          visit(&sums[part][i],
                *reinterpret_cast<float2*>(row + part * K::kSlotChannels + Columns::key(i)));
        }
      }
    }
    __syncwarp();
  }

  TCGEN05_DEVICE void add_earlier(float (*rows)[kValueDim], const RowEnd* ends) {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const RowEnd end = ends[slot * Columns::kRowStep];
      for_each_pair(slot, end, rows[slot * Columns::kRowStep], [&](float* pair, float2 earlier) {
        pair[0] = fmaf(earlier.x, end.factors.earlier, pair[0]);
        pair[1] = fmaf(earlier.y, end.factors.earlier, pair[1]);
      });
    }
  }

  // For narrow parts: replaces each row's factor by the power of two that brings its largest sum
  // just below 2^15, and writes what is left of the factor as the parts' scale.
  TCGEN05_DEVICE void choose_scales(float (&factors)[2], float (*scales)[kRowParts]) const {
    static_assert(K::kSlotChannels == kPartColumns);
    float largest[2][2] = {};  // Two chains for each row.
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int i = 0; i < Columns::kValues; ++i) {
        float& chain = largest[Columns::slot(i)][i % 2];
        chain = fmaxf(chain, fabsf(sums[part][i]));
      }
    }
    const int lane = static_cast<int>(opaque(threadIdx.x) % Columns::kThreadsPerRow);
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const float most =
          max_of_lanes<Columns::kThreadsPerRow>(fmaxf(largest[slot][0], largest[slot][1]));
      // The exponent's field, kept where both powers are normal numbers.
      const int exponent = std::clamp(__float_as_int(most) >> 23, 16, 254);
      if (lane < kParts) {
        scales[slot * Columns::kRowStep][kFirstPart + lane] =
            factors[slot] * __int_as_float((exponent - 14) << 23);
      }
      factors[slot] = __int_as_float((254 + 14 - exponent) << 23);
    }
    __syncwarp();
  }

  TCGEN05_DEVICE void write_fp32(const RowEnd* ends) {
#pragma unroll
    for (int slot = 0; slot < 2; ++slot) {
      const RowEnd end = ends[slot * Columns::kRowStep];
      for_each_pair(slot, end, reinterpret_cast<float*>(end.destination),
                    [](const float* pair, float2& place) { place = {pair[0], pair[1]}; });
    }
  }

  // A 16-bit result passes through the slots. That takes far less code than exchanging values
  // between lanes would, and code that runs once for each tile is slow to fetch.
  template <class Written>
  TCGEN05_DEVICE void stage(Storage<K>& storage, const int (&slots)[kParts]) const {
    const int first_row = opaque(warp_row());
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      store_packed(storage.slots[slots[part]], first_row, sums[part],
                   [](float even, float odd) { return round_result<Written>(even, odd); });
    }
  }

  // Half a warp stores a row's part at a time. The parts lie `part_bytes` apart.
  TCGEN05_DEVICE static void write_staged(Storage<K>& storage, const int (&slots)[kParts],
                                          unsigned part_bytes) {
    if constexpr (K::kUsesTma) tcgen05::fence_proxy_async();  // TMA may write the slots next.
    __syncwarp();
    const int first_row = opaque(warp_row());
    const unsigned lane = opaque(threadIdx.x) % tcgen05::kWarpThreads;
    const int column = static_cast<int>(lane % 16 * 8);
#pragma unroll(kParts == 1 ? 4 : 1)
    for (int i = 0; i < wgmma::kWarpRows; i += 2) {
      const int row = first_row + i + static_cast<int>(lane / 16);
      std::byte* start = storage.row_ends[row].destination;
      uint4 chunks[kParts];
#pragma unroll
      for (int part = 0; part < kParts; ++part)
        chunks[part] = reinterpret_cast<const uint4&>(storage.slots[slots[part]](row, column));
      if (start != nullptr) {
        __builtin_assume(__isGlobal(start));
#pragma unroll
        for (int part = 0; part < kParts; ++part)
          reinterpret_cast<uint4*>(start + (kFirstPart + part) * part_bytes)[lane % 16] =
              chunks[part];
      }
      __syncwarp();
    }
  }
};

}  // namespace fmha::detail::mla::sm90
