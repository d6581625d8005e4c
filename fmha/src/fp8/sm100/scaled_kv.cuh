#pragma once

#include <cuda_fp4.h>

#include <layout/tiles.cuh>

#include "fp8/block_scales.hpp"
#include "fp8/sm100/weight_buffers.cuh"
#include "fp8/types.cuh"
#include "load/contiguous_kv.cuh"

// Q K^T with block scales. They go from global memory into K's stage, and from there to TMEM.
namespace fmha::detail::fp8::blackwell {

template <Blocks kTheBlocks>
struct BlockScaled : BlackwellE4m3 {
  using Element = std::conditional_t<kTheBlocks == Blocks::nvfp4, __nv_fp4_e2m1, __nv_fp8_e4m3>;
  static constexpr Blocks kBlocks = kTheBlocks;
};

/// The queries' scales come again with each block. They are small, and Q's ring then stays as it
/// is.
template <class Config>
struct ScaledKeys {
  static constexpr layout::ScaleLayout kScales = scale_tile_of(Config::Types::kBlocks);
  static_assert(Config::kHeadDim == kScaledTile && Config::kKeyTile == kScaledTile);

  layout::SmemTile<typename Config::Element, Config::kK> codes;
  layout::ScaleTile<kScales> of_keys;
  layout::ScaleTile<kScales> of_queries[Config::kQueryTiles];

  /// Called by the MMA issuer. The previous step's scores have been read by then, so no MMA still
  /// needs the scales that this overwrites.
  TCGEN05_DEVICE void multiply_scaled(auto scores, const auto& q, int tile) const {
    using Scales = layout::TmemScales<kScales>;
    constexpr int kFirst = sm100::TmemWeightScales<Config>::kEndColumn;
    static_assert(kFirst + 2 * Scales::kColumns <= tcgen05::kTmemColumns);
    const Scales for_keys{tcgen05::Address{}.offset(0, kFirst)};
    const Scales for_queries{for_keys.end()};
    if (tile == 0) copy(for_keys, of_keys);
    copy(for_queries, of_queries[tile]);
    mma(scores, scaled(q, for_queries), scaled(codes, for_keys), layout::Accumulate::no);
  }
};

/// The KvSource that fills those.
template <class Config>
class ScaledKv : public ContiguousKv<Config> {
  using Codes = ContiguousKv<Config>;
  using Scales = layout::ScaleTile<ScaledKeys<Config>::kScales>;

 public:
  Status prepare(const Call& call) {
    q_ = static_cast<const Scales*>(call.descales->q_blocks);
    k_ = static_cast<const Scales*>(call.descales->k_blocks);
    q_tiles_ = ScaleTiles::of(call.arguments.q.shape);
    k_tiles_ = ScaleTiles::of(call.arguments.k.shape);
    return Codes::prepare(call);
  }

  template <Operand kOperand>
  TCGEN05_DEVICE void load(const auto& work, int block, auto& stage, tcgen05::Mbarrier& loaded,
                           const auto& wait_for_stage) const {
    if constexpr (kOperand == Operand::v) {
      Codes::template load<kOperand>(work, block, stage, loaded, wait_for_stage);
    } else {
      Codes::template load<kOperand>(work, block, stage.codes, loaded, [&] {
        wait_for_stage();
        loaded.expect(sizeof stage.of_keys + sizeof stage.of_queries);
        const auto load = [&](Scales& to, const Scales& from) {
          tcgen05::bulk_load(&to, &from, sizeof to, loaded);
        };
        // A tile of padding may lie past the last.
        const auto nearest = [](const ScaleTiles& tiles, int token) {
          return min(token, (tiles.per_head - 1) * kScaledTile);
        };
        load(stage.of_keys, k_[k_tiles_.index(work.sequence(), work.kv_head(),
                                              nearest(k_tiles_, block * kScaledTile))]);
#pragma unroll
        for (int tile = 0; tile < Config::kQueryTiles; ++tile) {
          const QueryRow row = work.row(tile, 0);
          load(stage.of_queries[tile],
               q_[q_tiles_.index(work.sequence(), row.head, nearest(q_tiles_, row.token))]);
        }
      });
    }
  }

 private:
  const Scales* q_;
  const Scales* k_;
  ScaleTiles q_tiles_;
  ScaleTiles k_tiles_;
};

}  // namespace fmha::detail::fp8::blackwell

template <class Config>
  requires(Config::Types::kBlocks != fmha::fp8::Blocks::none)
struct fmha::detail::KeyStage<Config> {
  using Type = fp8::blackwell::ScaledKeys<Config>;
};
