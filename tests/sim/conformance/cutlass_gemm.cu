// A CUTLASS Blackwell GEMM, judged on the host. The macro CASE names one of the structs below.

#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include "support/device_buffer.hpp"
#include "support/matrices.hpp"

namespace {

using RowMajor = cutlass::layout::RowMajor;
using ColumnMajor = cutlass::layout::ColumnMajor;

template <int kX, int kY, int kZ>
using Extents = cute::Shape<cute::Int<kX>, cute::Int<kY>, cute::Int<kZ>>;

struct OneCta {
  using Input = cutlass::bfloat16_t;
  using Tile = Extents<128, 128, 64>;
  using Cluster = Extents<1, 1, 1>;
  using Schedule = cutlass::gemm::collective::KernelScheduleAuto;
  static constexpr bool kMnMajor = false;
};

struct Pair : OneCta {
  using Tile = Extents<256, 128, 64>;
  using Cluster = Extents<2, 1, 1>;
};

// Two pairs that multicast their loads, each with 64 rows to a CTA.
struct HalfPairs : OneCta {
  using Input = cutlass::half_t;
  using Cluster = Extents<2, 2, 1>;
  using Schedule = cutlass::gemm::KernelTmaWarpSpecialized2SmSm100;
};

struct TransposedM64 : OneCta {
  using Tile = Extents<64, 128, 64>;
  using Cluster = Extents<1, 2, 1>;
  static constexpr bool kMnMajor = true;
};

// Threads split fp32 into bf16 terms and store A to TMEM, for TS MMAs with a scaled accumulator.
struct FromTmem : OneCta {
  using Input = float;
  using Tile = Extents<128, 128, 16>;
  using Schedule = cutlass::gemm::KernelTmaWarpSpecialized1SmFastFP32Sm100;
};

using Case = CASE;
using Input = Case::Input;
using Sm100 = cutlass::arch::Sm100;
using TensorOp = cutlass::arch::OpClassTensorOp;
constexpr int kAlignment = 16 / sizeof(Input);

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm100, TensorOp, Case::Tile, Case::Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    float, float, void, RowMajor, 4, float, RowMajor, 4,
    cutlass::epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm100, TensorOp, Input, std::conditional_t<Case::kMnMajor, ColumnMajor, RowMajor>, kAlignment,
    Input, std::conditional_t<Case::kMnMajor, RowMajor, ColumnMajor>, kAlignment, float, Case::Tile,
    Case::Cluster,
    cutlass::gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    Case::Schedule>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop, Epilogue>>;

template <bool kMnMajor>
auto strides_of(int64_t rows, int64_t columns) {
  if constexpr (kMnMajor) {
    return cute::make_stride(cute::_1{}, rows, int64_t{0});
  } else {
    return cute::make_stride(columns, cute::_1{}, int64_t{0});
  }
}

TEST(Cutlass, GemmMatchesTheHost) {
  // Ragged on every side; K wraps the pipeline, and the tiles outnumber the simulated SMs.
  constexpr int kM = 600;
  constexpr int kN = 392;
  constexpr int kK = 1032;
  const auto a = support::random_values<Input>(kM * kK, 1);
  const auto b = support::random_values<Input>(kN * kK, 2);
  const support::DeviceBuffer<Input> device_a(Case::kMnMajor ? support::transposed(a, kK) : a);
  const support::DeviceBuffer<Input> device_b(Case::kMnMajor ? support::transposed(b, kK) : b);
  const support::DeviceBuffer<float> device_d(kM * kN);

  const auto d_strides = strides_of<false>(kM, kN);
  const Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                                  {kM, kN, kK, 1},
                                  {device_a.data(), strides_of<Case::kMnMajor>(kM, kK),
                                   device_b.data(), strides_of<Case::kMnMajor>(kN, kK)},
                                  {{1.0F, 0.0F}, nullptr, d_strides, device_d.data(), d_strides}};
  Gemm gemm;
  ASSERT_EQ(Gemm::can_implement(arguments), cutlass::Status::kSuccess);
  ASSERT_EQ(gemm.run(arguments), cutlass::Status::kSuccess);

  auto d = device_d.download();
  EXPECT_TRUE(support::is_product(d, a, b, kK));

  // The control: the judge must notice two neighbours trading places.
  std::swap(d[0], d[1]);
  EXPECT_FALSE(support::is_product(d, a, b, kK));
}

}  // namespace
