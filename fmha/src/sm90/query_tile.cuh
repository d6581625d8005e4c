#pragma once

#include "epilogue/local_memory.cuh"
#include "sm90/epilogue.cuh"
#include "sm90/storage.cuh"
#include "softmax/mask.cuh"
#include "softmax/online_softmax.cuh"

namespace fmha::detail::sm90 {

/// What every kind of consumer keeps for its query tile: the softmax, which takes `kKeys` at a
/// time, and the output. A whole warpgroup makes each call.
template <class K, int kKeys>
class QueryTile {
  using WorkTile = typename K::WorkTile;
  using ScoreFragment = Fragment<kKeys>;
  using OutputFragment = Fragment<K::kValueSlice>;
  using Softmax = OnlineSoftmax<typename K::Types, ScoreFragment, K::kPolynomialPairs>;
  static constexpr int kRows = OutputFragment::kRows;

 public:
  using Speculation = typename Softmax::Speculation;
  using Scores = float[ScoreFragment::kValues];
  using Weights = std::uint32_t[ScoreFragment::kValues / 2];

  struct Results {
    RowResult rows[kRows];
  };

  /// The sums over a long row's earlier segments.
  struct Carry {
    alignas(16) float output[OutputFragment::kValues];
    Softmax softmax;
    SegmentFactors factors[kRows];
  };

  TCGEN05_DEVICE QueryTile(const Params<K>& params, Storage<K>& storage,
                           InLocalMemory<Carry>& carry, int index)
      : params_(params), storage_(storage), carry_(carry), index_(index) {}

  /// Comes before a work tile's first softmax, once its queries have landed.
  TCGEN05_DEVICE void read_descales(const WorkTile& work) {
    if constexpr (K::Types::kHasDescales) descaler_.read(params_.descales, params_.problem, work);
  }
  [[nodiscard]] TCGEN05_DEVICE decltype(auto) problem() const {
    return descaler_.problem(params_.problem);
  }
  [[nodiscard]] TCGEN05_DEVICE decltype(auto) scoring() const {
    return descaler_.scoring(params_.problem);
  }

  TCGEN05_DEVICE static void pack(const Scores& values, Weights& weights) {
#pragma unroll
    for (int i = 0; i < ScoreFragment::kValues / 2; ++i)
      weights[i] = layout::pack<typename K::Value>(values[2 * i], values[2 * i + 1]);
  }

  /// Whether prepare() has anything to do for a whole block.
  [[nodiscard]] TCGEN05_DEVICE bool needs_preparing(const WorkTile& work, int block) const {
    return detail::needs_preparing(scoring(), work, index_, block);
  }

  /// Transforms and masks the scores of a block, or of one of its parts of `kKeys`.
  TCGEN05_DEVICE void prepare(Scores& scores, const WorkTile& work, int block, int part = 0) const {
    // The vote shows ptxas that the whole warp goes the same way.
    if (__any_sync(~0U, needs_preparing(work, block)) == 0) return;
    // Beside so many scores and outputs, the masks have registers for only a few keys at a time.
    constexpr int kAtOnce = ScoreFragment::kValues + OutputFragment::kValues > 160 ? 64 : kKeys;
    constexpr int kPieces = kKeys / kAtOnce;
#pragma unroll
    for (int i = 0; i < kPieces; ++i) {
      prepare_scores<Fragment<kAtOnce>, K::kKeyTile>(
          reinterpret_cast<float (*)[kAtOnce / 2]>(scores)[i], scoring(), work, index_, block,
          part * kPieces + i, ScoreFragment::first_column(),
          [&](int slot) { return row(work, slot); });
    }
  }

  TCGEN05_DEVICE void reset_softmax(const WorkTile& work) {
    softmax = {};
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      if (WorkTile::kIsRagged && !row(work, slot).exists) softmax.mask_row(slot, scoring());
    }
  }

  /// Turns a work tile's first scores into weights.
  TCGEN05_DEVICE void begin_softmax(Scores& scores, const WorkTile& work) {
    reset_softmax(work);
    softmax.set_max(scores, scoring());
    softmax.exponentiate(scores, scoring());
  }

  /// The same for later scores. If a reference moves, it waits for P V and rescales the output.
  TCGEN05_DEVICE void continue_softmax(Scores& scores) {
    typename Softmax::Factors factors;
    if (softmax.update_max(scores, scoring(), factors)) {
      wgmma::wait_group<0>(output);
#pragma unroll
      for (int i = 0; i < OutputFragment::kValues; ++i)
        output[i] *= factors[OutputFragment::slot(i)];
    }
    softmax.exponentiate(scores, scoring());
  }

  /// It does not touch the output, so the last P V may still be running.
  [[nodiscard]] TCGEN05_DEVICE Results finish_softmax(const WorkTile& work) {
    // Nothing hides this but the other consumer, so the usual case has no branch before it.
    const Results plain{{softmax.template finish<true>(0, problem(), work, row(work, 0)),
                         softmax.template finish<true>(1, problem(), work, row(work, 1))}};
    const bool is_segment = blocks_of(work).is_segment();
    const bool is_split = work.is_split();
    if (problem().has_plain_rows && !is_segment && !is_split) [[likely]]
      return descaled(work, plain);
    if (is_segment) carry_softmax(blocks_of(work));
    return descaled(work, {{softmax.finish(0, problem(), work, row(work, 0)),
                            softmax.finish(1, problem(), work, row(work, 1))}});
  }

  /// Comes after the last P V has been awaited.
  TCGEN05_DEVICE void write_output(const WorkTile& work, const Results& results) {
    has_output = false;
    if (blocks_of(work).is_segment()) [[unlikely]]
      carry_output(blocks_of(work));
    if (!blocks_of(work).continues()) [[likely]]
      store(work, results);
    // Without this, ptxas takes the main loop for divergent, and gives up its uniform registers.
    __syncwarp();
  }

  /// A tile of one warp's rows may be shared by several warps.
  [[nodiscard]] TCGEN05_DEVICE QueryRow row(const WorkTile& work, int slot) const {
    const int index = ScoreFragment::row(slot);
    return work.row(index_, K::kTileRows < wgmma::kRows ? index % K::kTileRows : index);
  }

  Softmax softmax;
  // An initialiser would become a loop, which forces an array out of registers. MMAs overwrite it.
  float output[OutputFragment::kValues];
  bool has_output = false;  // If not, the next P V overwrites it.

 private:
  // It tells the compiler where a row has no segments. A block mask's list cuts a row into them
  // too.
  [[nodiscard]] TCGEN05_DEVICE static KeyBlocks blocks_of(const WorkTile& work) {
    if constexpr (K::Types::kSegmentKeys < kMaxExtent || WorkTile::kTakesMaskArrays) {
      return work.blocks();
    } else {
      return {.first = work.blocks().first, .last = work.blocks().last};
    }
  }

  [[nodiscard]] TCGEN05_DEVICE Results descaled(const WorkTile& work, Results results) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot)
      descaler_.apply(params_.descales, params_.problem, work, results.rows[slot]);
    return results;
  }

  TCGEN05_DEVICE void carry_softmax(const KeyBlocks& blocks) {
    Carry& carry = *carry_;
    if (blocks.resumes()) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot)
        carry.factors[slot] = softmax.absorb(slot, carry.softmax, scoring());
    }
    carry.softmax = softmax;
  }

  TCGEN05_DEVICE void carry_output(const KeyBlocks& blocks) {
    Carry& carry = *carry_;
    if (blocks.resumes()) {
      const SegmentFactors factors[kRows] = {carry.factors[0], carry.factors[1]};
#pragma unroll
      for (int i = 0; i < OutputFragment::kValues; ++i) {
        // Left to itself, ptxas issues all the loads at once, and spills to make room for them.
        if (i % 16 == 0) __syncwarp();
        const auto [own, earlier] = factors[OutputFragment::slot(i)];
        carry.output[i] = output[i] = fmaf(carry.output[i], earlier, output[i] * own);
      }
    } else {
#pragma unroll
      for (int i = 0; i < OutputFragment::kValues; ++i) carry.output[i] = output[i];
    }
  }

  TCGEN05_DEVICE void store(const WorkTile& work, const Results& results) const {
    const auto& epilogue = params_.epilogue;
    if ((problem().lse != nullptr || work.is_split()) && OutputFragment::first_column() == 0) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot)
        epilogue.write_lse(problem(), work, row(work, slot), results.rows[slot].lse);
    }
    if (epilogue.writes_fp32(problem(), work)) [[unlikely]]
      return write_rows<float>(work, results);
    with_half_type<typename K::Types>(problem().out_is_fp16,
                                      [&]<class Half> { write_halves<Half>(work, results); });
  }

  template <class Half>
  TCGEN05_DEVICE void write_halves(const WorkTile& work, const Results& results) const {
    const auto& epilogue = params_.epilogue;
    if constexpr (K::kStagedColumns > 0) {
      if (epilogue.may_stage(work, index_, warp_row() + wgmma::kWarpRows - 1)) {
        const TensorRow first = work.in_tensor(work.row(index_, warp_row()));
        return write_staged<Half>(output, results.rows, storage_.stages.of_warp[consumer_warp()],
                                  epilogue.map(), coordinates_of(first, work.first_value()));
      }
    }
    write_rows<Half>(work, results);
  }

  template <class Written>
  TCGEN05_DEVICE void write_rows(const WorkTile& work, const Results& results) const {
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      write_row<Written>(output, slot, results.rows[slot].multiplier, [&](int column) {
        return params_.epilogue.template output<Written>(problem(), work, row(work, slot), column);
      });
    }
  }

  const Params<K>& params_;
  Storage<K>& storage_;
  InLocalMemory<Carry>& carry_;
  int index_;
  [[no_unique_address]] Descaler<typename K::Types> descaler_;
};

}  // namespace fmha::detail::sm90
