// One of the GEMMs of cutlass_cases.cuh, which the macro CASE names, judged on the host.

#include "sim/conformance/cutlass_cases.cuh"
#include "sim/conformance/cutlass_judge.cuh"

// These two need the headers above.
#include <cutlass/transform/device/transform_universal_adapter.hpp>
#include <cutlass/transform/kernel/sparse_gemm_compressor.hpp>

namespace conformance {
namespace {

using Bytes = support::DeviceBuffer<std::uint8_t>;

template <class Pointer>
void point(Pointer& pointer, const auto& buffer) {
  pointer = reinterpret_cast<Pointer>(buffer.data());
}

// CUTLASS's own kernel packs A and writes its metadata. Returns the buffers of both.
template <class Case, class Mainloop>
std::pair<Bytes, Bytes> compress(const Bytes& dense, typename Mainloop::Arguments& arguments) {
  namespace transform = cutlass::transform;
  using Element = Mainloop::ElementA;
  using Config = Mainloop::SparseConfig;
  using Problem = Case::Problem;
  using RowMajor = cutlass::layout::RowMajor;
  const Problem problem{Case::kM, Case::kN, Case::kK, 1};
  const auto strides =
      cute::make_stride(std::int64_t{Case::kK}, cute::_1{}, std::int64_t{Case::kM} * Case::kK);
  const transform::kernel::StructuredSparseCompressorUtility<Problem, Element, RowMajor, Config>
      sizes(problem, strides);
  Bytes packed(sizes.get_compressed_tensor_A_bytes());
  Bytes metadata(sizes.get_tensor_E_bytes());
  run<transform::device::TransformUniversalAdapter<transform::kernel::StructuredSparseCompressor<
      Problem, Element, RowMajor, Config, cutlass::arch::Sm100>>>(
      {problem, {dense.data(), strides, packed.data(), metadata.data()}, {}});
  point(arguments.ptr_A, packed);
  point(arguments.ptr_E, metadata);
  arguments.layout_a = Config::fill_layoutA(problem);
  arguments.layout_e = Config::fill_layoutE(problem);
  return {std::move(packed), std::move(metadata)};
}

// Returns the buffers of the scales.
template <class Mainloop>
auto scale(auto& a, auto& b, const auto& problem, typename Mainloop::Arguments& arguments) {
  using Scale = Mainloop::ElementSF;
  arguments.layout_SFA = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(problem);
  arguments.layout_SFB = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(problem);
  std::pair buffers{a.template apply_scales<Scale>(arguments.layout_SFA, 3),
                    b.template apply_scales<Scale>(arguments.layout_SFB, 4)};
  point(arguments.ptr_SFA, buffers.first);
  point(arguments.ptr_SFB, buffers.second);
  return buffers;
}

template <class Case>
void test_gemm() {
  using Mainloop = Builder<Case>::Mainloop;
  Operand<typename Mainloop::ElementA> a(Case::kM, Case::kK, 1);
  Operand<typename Mainloop::ElementB> b(Case::kN, Case::kK, 2);
  if (Case::kSparseRun != 0)
    a.thin_out(sizeof(typename Mainloop::ElementA) == 4 ? 2 : 4, Case::kSparseRun);
  const Bytes device_a = a.upload(Case::kMnMajor);
  const Bytes device_b = b.upload(Case::kMnMajor);
  const support::DeviceBuffer<float> d(Case::kM * Case::kN);

  const typename Case::Problem problem{Case::kM, Case::kN, Case::kK, 1};
  typename Mainloop::Arguments operands;
  std::vector<std::shared_ptr<void>> kept_buffers;
  const auto keep = [&]<class T>(T buffers) {
    kept_buffers.push_back(std::make_shared<T>(std::move(buffers)));
  };
  point(operands.ptr_B, device_b);
  operands.dB = strides_of<Case::kMnMajor>(Case::kN, Case::kK);
  if constexpr (Case::kSparseRun != 0) {
    keep(compress<Case, Mainloop>(device_a, operands));
  } else {
    point(operands.ptr_A, device_a);
    operands.dA = strides_of<Case::kMnMajor>(Case::kM, Case::kK);
  }
  if constexpr (std::is_base_of_v<Mxfp8, Case>) keep(scale<Mainloop>(a, b, problem, operands));

  const auto d_strides = strides_of<false>(Case::kM, Case::kN);
  run<typename Builder<Case>::Gemm>({gemm::GemmUniversalMode::kGemm,
                                     problem,
                                     operands,
                                     {{1.0F, 0.0F}, nullptr, d_strides, d.data(), d_strides}});
  expect_product(d, a, b);
}

TEST(Cutlass, GemmMatchesTheHost) { test_gemm<CASE>(); }

}  // namespace
}  // namespace conformance
