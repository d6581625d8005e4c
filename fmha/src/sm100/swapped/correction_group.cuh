#pragma once

#include "sm100/swapped/config.cuh"

namespace fmha::detail::sm100 {

/// The warpgroup that rescales the transposed output between key blocks, and writes it after the
/// last.
template <class K>
class SwappedCorrectionGroup {
 public:
  TCGEN05_DEVICE SwappedCorrectionGroup(const Params<K>& params, SwappedStorage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    Values carry{};  // Summed over a long row's earlier segments.
    for (auto cursor = cursor_of(params_, storage_); cursor.valid(); ++cursor, ++at_) {
      const WorkTile work = *cursor;
      for (int block = work.blocks().last; block > work.blocks().first; --block, ++at_) rescale();
      finish(work, carry);
    }
  }

 private:
  using WorkTile = typename K::WorkTile;
  using Part = RowPart<K::kValueSlice>;
  using Values = layout::Row<Part::kValues>;

  TCGEN05_DEVICE static auto tile() { return Tmem<K>::output(0).tile; }

  // Here a thread has one channel of many rows.
  TCGEN05_DEVICE void rescale() {
    storage_.factor_ring[0].wait_full(at_);
    Values factors;
    bool all_are_one = true;
#pragma unroll
    for (int i = 0; i < Part::kValues; ++i) {
      factors[i] = storage_.factors[0][tile().own_part().column + i];
      all_are_one &= factors[i] == 1;
    }
    acquire_output();
    if (__all_sync(~0U, all_are_one) == 0) {
      Values values = load_row(tile());
#pragma unroll
      for (int i = 0; i < Part::kValues; ++i) values[i] *= factors[i];
      store_row(tile(), values);
    }
    signal_issuer<K>(storage_.output[0].empty(at_));
  }

  TCGEN05_DEVICE void finish(const WorkTile& work, Values& carry) {
    storage_.factor_ring[0].wait_full(at_);
    const float factor = storage_.factors[0][Part::row()];
    const float carry_factor = storage_.carry_factors[0][Part::row()];
    const QueryRow row = work.row(0, Part::row());
    acquire_output();
    Values values = load_row(tile());
    signal_issuer<K>(storage_.output[0].empty(at_));
    values = storage_.output_rows.exchange(tile(), values);
#pragma unroll
    for (int i = 0; i < Part::kValues; ++i) {
      values[i] *= factor;
      if (work.blocks().resumes()) values[i] = fmaf(carry[i], carry_factor, values[i]);
    }
    carry = values;
    if (!work.blocks().continues()) write(work, row, values);
  }

  // The factors have been read.
  TCGEN05_DEVICE void acquire_output() const {
    storage_.factor_ring[0].empty(at_).arrive();
    storage_.output[0].wait_full(at_);
    tcgen05::fence_after_thread_sync();
  }

  TCGEN05_DEVICE void write(const WorkTile& work, QueryRow row, const Values& values) const {
    using Half = typename K::Half;
    const Problem& problem = params_.problem;
    const auto& epilogue = params_.epilogue;
    if (epilogue.writes_fp32(problem, work)) {
      const auto out = epilogue.template output<float>(problem, work, row, Part::first_column());
#pragma unroll
      for (int i = 0; i < Part::kValues; i += Part::kNeighbours)
        out.store(Part::key(i), float4{values[i], values[i + 1], values[i + 2], values[i + 3]});
    } else {
      const auto out = epilogue.template output<Half>(problem, work, row, Part::first_column());
#pragma unroll
      for (int i = 0; i < Part::kValues; i += Part::kNeighbours)
        out.store(Part::key(i), uint2{round_output<Half>(values[i], values[i + 1]),
                                      round_output<Half>(values[i + 2], values[i + 3])});
    }
  }

  const Params<K>& params_;
  SwappedStorage<K>& storage_;
  tcgen05::RingCursor<1> at_;
};

}  // namespace fmha::detail::sm100
