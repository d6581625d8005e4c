// Step 6: block-scaled nvfp4. A and B are 4-bit floats, with an 8-bit scale for each 16 of K. The
// MMA reads the scales from TMEM, so they go there by TMA and then tcgen05.cp, and N is halved to
// make room.

#include "pair.cuh"

namespace gemm {
namespace {

constexpr int kMmaK = mma_k(Type::e2m1);

// The scales of 128 rows for one MMA. Read as 32 rows of 16 bytes, they fill 4 columns of TMEM.
struct ScaleBlock {
  std::int32_t words[128];
  static constexpr int kColumns = 4;

  [[nodiscard]] __device__ SmemDescriptor descriptor() const {
    return SmemDescriptor::encode({.stride_offset = 8 * 16}).advanced(smem_offset(this));
  }
};

struct ScaledArguments : Arguments {
  CUtensorMap a_scales, b_scales;
};

struct Stage {
  static constexpr int kN = 128, kK = 256, kCount = 7, kMmas = kK / kMmaK;
  // Two values share a byte.
  static constexpr auto kA = layout::smem_tile(Type::u8, kRowsPerCta, kK / 2, Major::k);
  static constexpr auto kB = layout::smem_tile(Type::u8, kN / 2, kK / 2, Major::k);
  // TMEM holds two accumulators, then each stage's scales. tcgen05.cp does not wait for earlier
  // MMAs, so it could overwrite scales that they still read. A stage's own columns are safe: the
  // stage was refilled only after its last MMAs had finished.
  static constexpr int kScaleColumnsPerMma = 2 * ScaleBlock::kColumns;
  static_assert(2 * kN + kCount * kMmas * kScaleColumnsPerMma <= kTmemColumns);

  SmemTile<std::uint8_t, kA> a;
  SmemTile<std::uint8_t, kB> b;
  ScaleBlock a_scales[kMmas], b_scales[kMmas];  // Each CTA has half of B, but all of its scales.

  __device__ void fill(const ScaledArguments& in, Origin origin, int k, RemoteMbarrier loaded) {
    load(a, in.a, loaded, Coordinates{k / 2, origin.row});
    load(b, in.b, loaded, Coordinates{k / 2, origin.column + cluster_rank() * kN / 2});
    tma_load(a_scales, in.a_scales, Coordinates{0, k / kMmaK, origin.row / 128}, loaded);
    tma_load(b_scales, in.b_scales, Coordinates{0, k / kMmaK, origin.column / 128}, loaded);
  }

  // An MMA is ordered after its thread's earlier copies, so nothing waits between them.
  __device__ void multiply(Address sums, Accumulate accumulate, Address tmem, int stage) const {
    constexpr MmaSpec kSpec{.m = 2 * kRowsPerCta,
                            .n = kN,
                            .a = Type::e2m1,
                            .cta_group = kPair,
                            .scaling = Scaling::ue4m3_per16};
#pragma unroll
    for (int i = 0; i < kMmas; ++i) {
      const Address columns = tmem.offset(0, 2 * kN + (stage * kMmas + i) * kScaleColumnsPerMma);
      const Scales scales{.a = columns, .b = columns.offset(0, ScaleBlock::kColumns)};
      cp<CopyShape::k32x128b, kPair>(scales.a, a_scales[i].descriptor());
      cp<CopyShape::k32x128b, kPair>(scales.b, b_scales[i].descriptor());
      mma(sums, a.descriptor(0, i * kMmaK / 2), b.descriptor(0, i * kMmaK / 2),
          instruction_descriptor<kSpec>(), i == 0 ? accumulate : Accumulate::yes, scales);
    }
  }
};

// The axes are a block's words, the blocks along K, and those along the rows.
CUtensorMap scale_map(const void* scales, int rows, int k) {
  return map_of({.data = scales,
                 .type = Type::s32,
                 .rank = 3,
                 .axes = {{.extent = 128, .box = 128},
                          {.extent = k / kMmaK, .stride = 128, .box = Stage::kMmas},
                          {.extent = rows / 128, .stride = k / kMmaK * 128}}});
}

void launch(const Problem& problem) {
  const auto [m, n, k] = problem.size;
  launch_pairs<Stage>(ScaledArguments{arguments_of(problem, Stage::kA, Stage::kB),
                                      scale_map(problem.a_scales, m, k),
                                      scale_map(problem.b_scales, n, k)});
}

const bool kAdded = add_step(
    {"nvfp4", {2 * kRowsPerCta, Stage::kN, Stage::kK}, {512, 256, 1024}, launch, Format::nvfp4});

}  // namespace
}  // namespace gemm
