// Step 6: block-scaled nvfp4. A and B are 4-bit floats, with an 8-bit scale for each 16 of K. The
// MMA reads the scales from TMEM, so they go there by TMA and then tcgen05.cp, and take the
// room of the second accumulator.

#include <cuda_fp4.h>

#include "pair.cuh"

namespace gemm {
namespace {

using Fp4 = __nv_fp4_e2m1;

struct ScaledArguments : PairArguments {
  CUtensorMap a_scales, b_scales;
};

struct Stage {
  static constexpr int kBands = 1, kN = 256, kK = 256, kCount = 5, kAccumulators = 1;
  static constexpr auto kA = layout::smem_tile<Fp4>(kRowsPerCta, kK, Major::k);
  static constexpr auto kB = layout::smem_tile<Fp4>(kN / 2, kK, Major::k);
  // Each CTA has half of B, but all of its scales. It loads half of those for both CTAs.
  static constexpr auto kAScales = layout::scale_layout(Scaling::ue4m3_per16, kRowsPerCta, kK);
  static constexpr auto kBScales = layout::scale_layout(Scaling::ue4m3_per16, kN, kK);
  static constexpr auto kHalfOfBScales = layout::scale_layout(Scaling::ue4m3_per16, kN / 2, kK);
  static constexpr int kScaleColumns =
      layout::TmemScales<kAScales>::kColumns + layout::TmemScales<kBScales>::kColumns;
  static_assert(kN + kCount * kScaleColumns <= kTmemColumns);

  SmemTile<Fp4, kA> a;
  SmemTile<Fp4, kB> b;
  layout::ScaleTile<kAScales> a_scales;
  layout::ScaleTile<kBScales> b_scales;

  __device__ void fill(const ScaledArguments& in, Origin origin, int k, RemoteMbarrier loaded) {
    load(a, in.a, loaded, Coordinates{k, origin.row});
    const Coordinates of_b{k, origin.column + cluster_rank() * kN / 2};
    load(b, in.b, loaded, of_b);
    load(a_scales, in.a_scales, loaded, Coordinates{k, origin.row});
    auto* halves = reinterpret_cast<layout::ScaleTile<kHalfOfBScales>*>(&b_scales);
    load(halves[cluster_rank()], in.b_scales, loaded, of_b, kBothCtas);
  }

  // TMEM holds the accumulator, then each stage's scales. A copy does not wait for earlier MMAs,
  // so it could overwrite scales that they still read. A stage's own columns are safe: the stage
  // was refilled only after its last MMAs had finished.
  __device__ void multiply(Address sums, Accumulate accumulate, Address tmem, int stage) const {
    const layout::TmemScales<kAScales> of_a{tmem.offset(0, kN + stage * kScaleColumns)};
    const layout::TmemScales<kBScales> of_b{of_a.end()};
    layout::copy<kPair>(of_a, a_scales);
    layout::copy<kPair>(of_b, b_scales);
    mma(PairAccumulator<kN>{sums}, scaled(a, of_a), scaled(b, of_b), accumulate);
  }
};

void launch(const Problem& problem) {
  const auto [m, n, k] = problem.size;
  launch_pairs<Stage>(
      ScaledArguments{with_map_of_d(arguments_of(problem, Stage::kA, Stage::kB)),
                      map_of(tensor_map(Stage::kAScales, problem.a_scales, m, k)),
                      map_of(tensor_map(Stage::kHalfOfBScales, problem.b_scales, n, k))});
}

const bool kAdded =
    add_step({"nvfp4", {kBandRows, Stage::kN, Stage::kK}, {512, 256, 1024}, launch, Format::nvfp4});

}  // namespace
}  // namespace gemm
