// Step 5: a CTA pair. One MMA spans two SMs and 256 rows. Each CTA holds its own rows of A and D
// but only half of B, which saves a third of the traffic and makes room for more stages.
// pair.cuh has the rest of this step.

#include "pair.cuh"

namespace gemm {
namespace {

// A second band shares the first one's B, which saves another quarter of the traffic. But it takes
// the room of the second accumulator, so the tensor core waits for each epilogue.
template <int kTileBands>
struct Stage {
  static constexpr int kBands = kTileBands, kN = 256, kK = 64;
  static constexpr int kCount = 12 / (kBands + 1), kAccumulators = 2 / kBands;
  static constexpr auto kA = layout::smem_tile<Bf16>(kRowsPerCta, kK, Major::k);
  static constexpr auto kB = layout::smem_tile<Bf16>(kN / 2, kK, Major::k);

  SmemTile<Bf16, kA> a[kBands];
  SmemTile<Bf16, kB> b;

  __device__ void fill(const Arguments& in, Origin origin, int k, RemoteMbarrier loaded) {
    for (int band = 0; band < kBands; ++band)
      load(a[band], in.a, loaded, Coordinates{k, origin.row + band * kBandRows});
    load(b, in.b, loaded, Coordinates{k, origin.column + cluster_rank() * kN / 2});
  }

  __device__ void multiply(Address sums, Accumulate accumulate, Address /*tmem*/,
                           int /*stage*/) const {
#pragma unroll
    for (int band = 0; band < kBands; ++band)
      mma(PairAccumulator<kN>{sums.offset(0, band * kN)}, a[band], b, accumulate);
  }
};

// Two bands pay if K is long beside an epilogue, and if they leave no more SMs idle at the end.
bool suits_two_bands(Extents size) {
  const int pairs = std::max(sm_count() / 2, 1);
  const int waves = (TilesOf<Stage<1>>{size}.count() + pairs - 1) / pairs;
  return size.m % (2 * kBandRows) == 0 && size.k >= 4096 && (waves % 2 == 0 || waves > 20);
}

void launch(const Problem& problem) {
  const PairArguments in = with_map_of_d(arguments_of(problem, Stage<1>::kA, Stage<1>::kB));
  suits_two_bands(problem.size) ? launch_pairs<Stage<2>>(in) : launch_pairs<Stage<1>>(in);
}

const bool kAdded =
    add_step({"pair", {kBandRows, Stage<1>::kN, Stage<1>::kK}, {512, 512, 256}, launch});

}  // namespace
}  // namespace gemm
