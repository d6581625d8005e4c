// cuBLAS, cuBLASLt, cuRAND and NVRTC, which must behave alike on a card and in the simulator.

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <curand.h>
#include <gmock/gmock.h>
#include <nvrtc.h>

#include <cmath>
#include <random>

#include "support/device_buffer.hpp"

#define ASSERT_OK(call) ASSERT_EQ(static_cast<int>(call), 0)

namespace {

using std::vector;
using support::DeviceBuffer;
using testing::ElementsAre;
using testing::ElementsAreArray;

// Small integers, whose sums are exact in every type.
template <class T>
vector<T> draw(int count, int seed) {
  std::mt19937 random(seed);
  vector<T> values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(T(static_cast<float>(random() % 7) - 3));
  return values;
}

// The sum of a[i * a_step] * b[i * b_step].
template <class T>
float dot(const T* a, int a_step, const T* b, int b_step, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i, a += a_step, b += b_step)
    sum += static_cast<float>(*a) * static_cast<float>(*b);
  return sum;
}

class Cublas : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(cublasCreate(&handle)); }
  void TearDown() override { ASSERT_OK(cublasDestroy(handle)); }

  cublasHandle_t handle = nullptr;
  const float alpha = 2;
  const float beta = -1;
  const float zero = 0;
};

TEST_F(Cublas, MultipliesEachWayRoundAndLeavesThePaddingAlone) {
  constexpr int kPitch = 130;
  const auto a = draw<float>(kPitch * kPitch, 1);
  const auto b = draw<float>(kPitch * kPitch, 2);
  for (const int form : {0, 1, 2, 3}) {
    const auto [m, n, k] = form == 3 ? std::array{127, 90, 101} : std::array{5, 7, 9};
    const bool turns_a = form % 2 == 1;
    const bool turns_b = form >= 2;
    auto c = draw<float>(kPitch * kPitch, 3);
    const DeviceBuffer<float> result(c);
    ASSERT_OK(cublasSgemm(handle, turns_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                          turns_b ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, k, &alpha,
                          DeviceBuffer(a).data(), kPitch, DeviceBuffer(b).data(), kPitch, &beta,
                          result.data(), kPitch));
    for (int i = 0; i < m * n; ++i) {
      float& sum = c[i % m + i / m * kPitch];
      const int a_start = turns_a ? i % m * kPitch : i % m;
      const int b_start = turns_b ? i / m : i / m * kPitch;
      sum = alpha * dot(&a[a_start], turns_a ? 1 : kPitch, &b[b_start], turns_b ? kPitch : 1, k) -
            sum;
    }
    EXPECT_TRUE(result.download() == c) << form;
  }
  EXPECT_EQ(cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &alpha, nullptr, 7, nullptr, 8,
                        &beta, nullptr, 8),
            CUBLAS_STATUS_INVALID_VALUE);
}

TEST_F(Cublas, MultipliesBatchesOfBf16WithoutReadingCAtBetaZero) {
  const auto a = draw<__nv_bfloat16>(2 * 64, 4);
  const auto b = draw<__nv_bfloat16>(2 * 64, 5);
  vector<float> expected(2 * 64UL);
  for (int i = 0; i < 2 * 64; ++i)
    expected[i] = alpha * dot(&a[i / 64 * 64 + i % 8], 8, &b[i - i % 8], 1, 8);
  const DeviceBuffer as(a);
  const DeviceBuffer bs(b);
  const DeviceBuffer<float> strided(expected.size());
  ASSERT_OK(cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, &alpha, as.data(),
                                       CUDA_R_16BF, 8, 64, bs.data(), CUDA_R_16BF, 8, 64, &zero,
                                       strided.data(), CUDA_R_32F, 8, 64, 2, CUBLAS_COMPUTE_32F,
                                       CUBLAS_GEMM_DEFAULT));
  EXPECT_THAT(strided.download(), ElementsAreArray(expected));

  const DeviceBuffer<float> listed(expected.size());
  const DeviceBuffer pointers(vector<void*>{as.data() + 64, as.data(), bs.data() + 64, bs.data(),
                                            listed.data() + 64, listed.data()});
  const DeviceBuffer factors(vector{alpha, zero});
  ASSERT_OK(cublasSetPointerMode(handle, CUBLAS_POINTER_MODE_DEVICE));
  ASSERT_OK(cublasGemmBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, 8, 8, 8, factors.data(),
                                pointers.data(), CUDA_R_16BF, 8, pointers.data() + 2, CUDA_R_16BF,
                                8, factors.data() + 1, pointers.data() + 4, CUDA_R_32F, 8, 2,
                                CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
  EXPECT_THAT(listed.download(), ElementsAreArray(expected));
}

TEST_F(Cublas, SumsVectorsWithIncrements) {
  const DeviceBuffer a(vector<float>{1, 2, 3, 4, 5, 6});
  const DeviceBuffer x(vector<float>{1, 0, 10});
  const DeviceBuffer y(vector<float>{1, 7, 2, 7, 3, 7});
  ASSERT_OK(
      cublasSgemv(handle, CUBLAS_OP_T, 2, 3, &alpha, a.data(), 2, x.data(), 2, &beta, y.data(), 2));
  EXPECT_THAT(y.download(), ElementsAre(41, 7, 84, 7, 127, 7));
  ASSERT_OK(cublasSaxpy(handle, 3, &alpha, a.data(), 1, y.data() + 1, 2));
  ASSERT_OK(cublasSscal(handle, 2, &beta, y.data(), 5));
  EXPECT_THAT(y.download(), ElementsAre(-41, 9, 84, 11, 127, -13));
  ASSERT_OK(cublasSgeam(handle, CUBLAS_OP_T, CUBLAS_OP_N, 3, 2, &alpha, a.data(), 2, &beta,
                        a.data(), 3, y.data(), 3));
  EXPECT_THAT(y.download(), ElementsAre(1, 4, 7, 0, 3, 6));
}

// A is stored K by M and transposed, and B is K by N, as the 8-bit types require.
class CublasLt : public testing::Test {
 protected:
  static constexpr int kM = 160;
  static constexpr int kN = 16;
  static constexpr int kK = 256;

  void SetUp() override {
    ASSERT_OK(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
  }
  void TearDown() override { cublasLtMatmulDescDestroy(operation); }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) {
    ASSERT_OK(
        cublasLtMatmulDescSetAttribute(operation, name, static_cast<void*>(&value), sizeof(T)));
  }

  void multiply() {
    cublasLtHandle_t handle = nullptr;
    cublasLtMatmulPreference_t preference = nullptr;
    std::array<cublasLtMatrixLayout_t, 3> layouts{};
    ASSERT_OK(cublasLtCreate(&handle));
    ASSERT_OK(cublasLtMatmulPreferenceCreate(&preference));
    ASSERT_OK(cublasLtMatrixLayoutCreate(layouts.data(), CUDA_R_8F_E4M3, kK, kM, kK));
    ASSERT_OK(cublasLtMatrixLayoutCreate(&layouts[1], CUDA_R_8F_E4M3, kK, kN, kK));
    ASSERT_OK(cublasLtMatrixLayoutCreate(&layouts[2], CUDA_R_32F, kM, kN, kM));
    cublasLtMatmulHeuristicResult_t choice{};
    int count = 0;
    ASSERT_OK(cublasLtMatmulAlgoGetHeuristic(handle, operation, layouts[0], layouts[1], layouts[2],
                                             layouts[2], preference, 1, &choice, &count));
    ASSERT_EQ(count, 1);
    const std::array<float, 2> factors{1, 0};
    ASSERT_OK(cublasLtMatmul(handle, operation, factors.data(), DeviceBuffer(a).data(), layouts[0],
                             DeviceBuffer(b).data(), layouts[1], &factors[1], d.data(), layouts[2],
                             d.data(), layouts[2], &choice.algo, nullptr, 0, nullptr));
  }

  [[nodiscard]] float partial_sum(std::size_t i, int first, int count) const {
    return dot(&a[i % kM * kK + first], 1, &b[i / kM * kK + first], 1, count);
  }

  cublasLtMatmulDesc_t operation = nullptr;
  vector<__nv_fp8_e4m3> a = draw<__nv_fp8_e4m3>(kM * kK, 6);
  vector<__nv_fp8_e4m3> b = draw<__nv_fp8_e4m3>(kN * kK, 7);
  vector<float> expected = vector<float>(std::size_t{kM} * kN);
  DeviceBuffer<float> d{expected.size()};
};

TEST_F(CublasLt, ScalesFp8AndAddsABiasBeforeItsActivation) {
  const DeviceBuffer scales(vector<float>{0.5, 0, 0, 0, 4});
  const auto bias = draw<__nv_bfloat16>(kM, 8);
  const DeviceBuffer biases(bias);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales.data());
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales.data() + 4);
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU_BIAS);
  set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, biases.data());
  multiply();
  for (std::size_t i = 0; i < expected.size(); ++i)
    expected[i] = std::max(2 * partial_sum(i, 0, kK) + static_cast<float>(bias[i % kM]), 0.0F);
  EXPECT_TRUE(d.download() == expected);
}

TEST_F(CublasLt, ReadsBlockScalesFromTheirTiles) {
  if (support::sm_version() < 100) GTEST_SKIP() << "block scales need Blackwell";
  // Filled in the order of storage: tiles of 128 rows by 4 blocks, and in each 32 lines of 16
  // bytes.
  const auto exponent = [](std::size_t row, int block) {
    return static_cast<int>((row * 7 + row / 32 + block) % 5);
  };
  vector<std::uint8_t> codes(std::size_t{256} * 8);
  for (int i = 0; i < 256 * 8; ++i)
    codes[i] =
        127 + exponent(i / 1024 * 128 + i / 16 % 32 + i / 4 % 4 * 32, i / 512 % 2 * 4 + i % 4);
  const DeviceBuffer scales(codes);
  for (const auto name : {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE})
    set(name, CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0);
  set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, scales.data());
  set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, scales.data());
  multiply();
  for (std::size_t i = 0; i < expected.size(); ++i) {
    for (int block = 0; block < kK / 32; ++block)
      expected[i] += std::ldexp(partial_sum(i, 32 * block, 32),
                                exponent(i % kM, block) + exponent(i / kM, block));
  }
  EXPECT_TRUE(d.download() == expected);
}

TEST(Curand, GivesTheSequenceOfAGeneratorOnTheHost) {
  for (const auto type : {CURAND_RNG_PSEUDO_DEFAULT, CURAND_RNG_PSEUDO_PHILOX4_32_10}) {
    std::array<curandGenerator_t, 2> generators{};
    ASSERT_OK(curandCreateGenerator(generators.data(), type));
    ASSERT_OK(curandCreateGeneratorHost(&generators[1], type));
    vector<float> expected(200);
    const DeviceBuffer<float> drawn(expected.size());
    for (const int i : {0, 1}) {
      float* output = i == 0 ? drawn.data() : expected.data();
      ASSERT_OK(curandSetPseudoRandomGeneratorSeed(generators[i], 1234));
      ASSERT_OK(curandGenerateUniform(generators[i], output, 100));
      ASSERT_OK(curandGenerateNormal(generators[i], output + 100, 100, 5, 2));
    }
    EXPECT_THAT(drawn.download(), testing::Pointwise(testing::FloatNear(1e-4), expected));
    EXPECT_NE(expected[0], expected[1]);
    for (curandGenerator_t generator : generators) ASSERT_OK(curandDestroyGenerator(generator));
  }
}

TEST(Nvrtc, CompilesMachineCodeThatRuns) {
  nvrtcProgram program = nullptr;
  ASSERT_OK(nvrtcCreateProgram(
      &program,
      R"(extern "C" __global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; })",
      "square.cu", 0, nullptr, nullptr));
  const std::string arch = "-arch=sm_" + std::to_string(support::sm_version());
  const char* option = arch.c_str();
  ASSERT_OK(nvrtcCompileProgram(program, 1, &option));
  size_t size = 0;
  ASSERT_OK(nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  ASSERT_OK(nvrtcGetCUBIN(program, cubin.data()));
  ASSERT_OK(nvrtcDestroyProgram(&program));

  cudaLibrary_t library = nullptr;
  cudaKernel_t square = nullptr;
  ASSERT_OK(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  ASSERT_OK(cudaLibraryGetKernel(&square, library, "square"));
  const DeviceBuffer values(vector{2, 3, 4});
  int* data = values.data();
  void* arguments[] = {static_cast<void*>(&data)};
  ASSERT_OK(cudaLaunchKernel(static_cast<const void*>(square), 1, 3, arguments, 0, nullptr));
  EXPECT_THAT(values.download(), ElementsAre(4, 9, 16));
}

}  // namespace
