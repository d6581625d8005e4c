#pragma once

// The CUTLASS Blackwell GEMMs that the simulator is held to.

#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/group_array_problem_shape.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include <cutlass/gemm/device/gemm_universal_adapter.h>

namespace conformance {

namespace gemm = cutlass::gemm;

template <int kX, int kY, int kZ>
using Extents = cute::Shape<cute::Int<kX>, cute::Int<kY>, cute::Int<kZ>>;

struct OneCta {
  using A = cutlass::bfloat16_t;
  using B = A;
  using Sum = float;
  using Tile = Extents<128, 128, 64>;
  using Cluster = Extents<1, 1, 1>;
  using OpClass = cutlass::arch::OpClassTensorOp;
  using Schedule = gemm::collective::KernelScheduleAuto;
  using EpilogueSchedule = cutlass::epilogue::collective::EpilogueScheduleAuto;
  using Problem = cute::Shape<int, int, int, int>;
  static constexpr bool kMnMajor = false;
  static constexpr int kSparseRun = 0;  // The neighbours along K that are kept or dropped together.
  static constexpr int kAlignmentA = 8;
  static constexpr int kAlignmentB = 8;
  // Ragged on every side; K wraps the pipeline, and the tiles outnumber the simulated SMs.
  static constexpr int kM = 600;
  static constexpr int kN = 392;
  static constexpr int kK = 1032;
};

struct Pair : OneCta {
  using Tile = Extents<256, 128, 64>;
  using Cluster = Extents<2, 1, 1>;
};

// Two pairs that multicast their loads, each with 64 rows to a CTA.
struct HalfPairs : OneCta {
  using A = cutlass::half_t;
  using B = A;
  using Cluster = Extents<2, 2, 1>;
  using Schedule = gemm::KernelTmaWarpSpecialized2SmSm100;
};

struct TransposedM64 : OneCta {
  using Tile = Extents<64, 128, 64>;
  using Cluster = Extents<1, 2, 1>;
  static constexpr bool kMnMajor = true;
};

// Threads split fp32 into bf16 terms and store A to TMEM, for TS MMAs with a scaled accumulator.
struct FromTmem : OneCta {
  using A = float;
  using B = float;
  using Tile = Extents<128, 128, 16>;
  using Schedule = gemm::KernelTmaWarpSpecialized1SmFastFP32Sm100;
  static constexpr int kAlignmentA = 4;
  static constexpr int kAlignmentB = 4;
};

// MN-major 32-bit operands take the swizzle with 32-byte atoms.
struct TransposedTf32 : OneCta {
  using A = cutlass::tfloat32_t;
  using B = A;
  using Tile = Extents<128, 128, 32>;
  static constexpr bool kMnMajor = true;
  static constexpr int kAlignmentA = 4;
  static constexpr int kAlignmentB = 4;
  static constexpr int kK = 328;
};

struct Fp8 : OneCta {
  using A = cutlass::float_e4m3_t;
  using B = cutlass::float_e5m2_t;
  using Tile = Extents<128, 128, 128>;
  static constexpr bool kMnMajor = true;
  static constexpr int kAlignmentA = 16;
  static constexpr int kAlignmentB = 16;
  static constexpr int kM = 400;
  static constexpr int kN = 176;
  static constexpr int kK = 1152;
};

struct Int8 : Fp8 {
  using A = std::int8_t;
  using B = A;
  using Sum = std::int32_t;
  static constexpr bool kMnMajor = false;
};

// TMA pads both operands on their way to shared memory.
struct Fp6ByFp4 : Fp8 {
  using A = cutlass::float_e3m2_t;
  using B = cutlass::float_e2m1_t;
  static constexpr bool kMnMajor = false;
  static constexpr int kAlignmentA = 128;
  static constexpr int kAlignmentB = 128;
};

struct Mxfp8 : Fp8 {
  using A = cutlass::mx_float8_t<cutlass::float_e4m3_t>;
  using B = A;
  using OpClass = cutlass::arch::OpClassBlockScaledTensorOp;
  static constexpr bool kMnMajor = false;
};

struct Nvfp4 : Mxfp8 {
  using A = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
  using B = A;
  using Tile = Extents<256, 192, 256>;
  using Cluster = Extents<2, 1, 1>;
  static constexpr int kAlignmentA = 32;
  static constexpr int kAlignmentB = 32;
  static constexpr int kM = 520;
  static constexpr int kN = 200;
  static constexpr int kK = 2080;
};

struct Sparse : OneCta {
  using OpClass = cutlass::arch::OpClassSparseTensorOp;
  using Tile = Extents<128, 128, 128>;
  using Schedule = gemm::KernelSparseTmaWarpSpecialized1SmSm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized1Sm;
  static constexpr int kSparseRun = 1;
  static constexpr int kAlignmentA = 16;
  static constexpr int kK = 1040;
};

struct SparseTf32 : Sparse {
  using A = cutlass::tfloat32_t;
  using B = A;
  using Tile = Extents<128, 128, 64>;
  static constexpr int kAlignmentA = 8;
  static constexpr int kAlignmentB = 4;
  static constexpr int kK = 328;
};

struct SparseNvfp4 : Nvfp4 {
  using OpClass = cutlass::arch::OpClassBlockScaledSparseTensorOp;
  using Tile = Extents<256, 128, 256>;
  using Schedule = gemm::KernelSparseTmaWarpSpecialized2SmNvf4Sm100;
  using EpilogueSchedule = cutlass::epilogue::TmaWarpSpecialized2SmNvf4;
  static constexpr int kSparseRun = 2;
  static constexpr int kAlignmentA = 64;
  static constexpr int kK = 2304;
};

// Each CTA rewrites its tensor maps as it moves from one group to the next.
struct Grouped : OneCta {
  using Schedule = gemm::KernelPtrArrayTmaWarpSpecialized1SmSm100;
  using EpilogueSchedule = cutlass::epilogue::PtrArrayTmaWarpSpecialized1Sm;
  using Problem = gemm::GroupProblemShape<cute::Shape<int, int, int>>;
};

template <class Case>
struct Builder {
  template <class Order>
  using Layout = std::conditional_t<std::is_same_v<Case, Grouped>, Order*, Order>;
  using RowMajor = Layout<cutlass::layout::RowMajor>;
  using ColumnMajor = Layout<cutlass::layout::ColumnMajor>;
  using Sm100 = cutlass::arch::Sm100;

  using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
      Sm100, typename Case::OpClass, typename Case::Tile, typename Case::Cluster,
      cutlass::epilogue::collective::EpilogueTileAuto, typename Case::Sum, float, void, RowMajor, 4,
      float, RowMajor, 4, typename Case::EpilogueSchedule>::CollectiveOp;
  using Mainloop = gemm::collective::CollectiveBuilder<
      Sm100, typename Case::OpClass, typename Case::A,
      std::conditional_t<Case::kMnMajor, ColumnMajor, RowMajor>, Case::kAlignmentA,
      typename Case::B, std::conditional_t<Case::kMnMajor, RowMajor, ColumnMajor>,
      Case::kAlignmentB, typename Case::Sum, typename Case::Tile, typename Case::Cluster,
      std::conditional_t<
          Case::kSparseRun != 0, gemm::collective::StageCountAutoCarveoutEpi<Epilogue>,
          gemm::collective::StageCountAutoCarveout<sizeof(typename Epilogue::SharedStorage)>>,
      typename Case::Schedule>::CollectiveOp;
  using Gemm = gemm::device::GemmUniversalAdapter<
      gemm::kernel::GemmUniversal<typename Case::Problem, Mainloop, Epilogue>>;
};

}  // namespace conformance
