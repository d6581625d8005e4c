// wmma, and mma.sync and wgmma on fp8 or with a sparse A. The inputs are small integers, so every
// sum is exact and the host can judge where each element goes. sim.silicon judges the rounding.

#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <gmock/gmock.h>
#include <mma.h>

#include <cstdint>
#include <random>
#include <vector>

#include "support/device_buffer.hpp"

namespace {

namespace wmma = nvcuda::wmma;
using support::DeviceBuffer;

struct Matrix {
  int rows;
  int columns;
  std::vector<float> values = std::vector<float>(static_cast<std::size_t>(rows) * columns);

  float& at(int row, int column) { return values[row * columns + column]; }
};

Matrix random_matrix(int rows, int columns, unsigned seed) {
  std::mt19937 random(seed);
  Matrix matrix{.rows = rows, .columns = columns};
  for (float& value : matrix.values) value = static_cast<float>(random() % 15) - 7;
  return matrix;
}

// C + A B, where `b` has a row for each column of the result.
std::vector<float> product(Matrix a, Matrix b, Matrix c) {
  for (int row = 0; row < c.rows; ++row) {
    for (int column = 0; column < c.columns; ++column) {
      for (int k = 0; k < a.columns; ++k) c.at(row, column) += a.at(row, k) * b.at(column, k);
    }
  }
  return c.values;
}

template <class T>
std::vector<T> stored(Matrix matrix, int row_stride, int column_stride) {
  std::vector<T> memory(std::max(matrix.rows * row_stride, matrix.columns * column_stride));
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < matrix.columns; ++column)
      memory[row * row_stride + column * column_stride] = static_cast<T>(matrix.at(row, column));
  }
  return memory;
}

template <class T>
std::vector<T> dense(const Matrix& matrix) {
  return stored<T>(matrix, matrix.columns, 1);
}

constexpr int kStride = 48;

// A is row-major and B column-major, or the other way round. C comes by rows, and D goes by
// columns.
template <int kM, int kN, int kK, class Tag, class Sum, bool kKMajor, class In>
__global__ void multiply_with_wmma(const In* a, const In* b, const Sum* c, Sum* d) {
  using AOrder = std::conditional_t<kKMajor, wmma::row_major, wmma::col_major>;
  using BOrder = std::conditional_t<kKMajor, wmma::col_major, wmma::row_major>;
  wmma::fragment<wmma::matrix_a, kM, kN, kK, Tag, AOrder> left;
  wmma::fragment<wmma::matrix_b, kM, kN, kK, Tag, BOrder> right;
  wmma::fragment<wmma::accumulator, kM, kN, kK, Sum> sums;
  wmma::load_matrix_sync(left, a, kStride);
  wmma::load_matrix_sync(right, b, kStride);
  wmma::load_matrix_sync(sums, c, kN, wmma::mem_row_major);
  wmma::mma_sync(sums, left, right, sums);
  wmma::store_matrix_sync(d, sums, kM, wmma::mem_col_major);
}

template <int kM, int kN, int kK, class In, class Sum, bool kKMajor, class Tag = In>
void expect_wmma() {
  const Matrix a = random_matrix(kM, kK, 1);
  const Matrix b = random_matrix(kN, kK, 2);
  const Matrix c = random_matrix(kM, kN, 3);
  const auto operand = [](const Matrix& matrix) {
    return DeviceBuffer(kKMajor ? stored<In>(matrix, kStride, 1) : stored<In>(matrix, 1, kStride));
  };
  const DeviceBuffer<Sum> d(kM * kN);
  multiply_with_wmma<kM, kN, kK, Tag, Sum, kKMajor><<<1, 32>>>(
      operand(a).data(), operand(b).data(), DeviceBuffer(dense<Sum>(c)).data(), d.data());
  const std::vector<Sum> result = d.download();
  const Matrix expected{.rows = kM, .columns = kN, .values = product(a, b, c)};
  EXPECT_EQ(std::vector<float>(result.begin(), result.end()), stored<float>(expected, 1, kM))
      << kM << " x " << kN << " x " << kK;
}

TEST(Wmma, MultipliesInEachShapeTypeAndOrder) {
  expect_wmma<16, 16, 16, __half, float, true>();
  expect_wmma<32, 8, 16, __half, __half, false>();
  expect_wmma<8, 32, 16, __half, float, false>();
  expect_wmma<16, 16, 16, __nv_bfloat16, float, false>();
  expect_wmma<8, 32, 16, __nv_bfloat16, float, true>();
  expect_wmma<16, 16, 8, float, float, true, wmma::precision::tf32>();
  expect_wmma<32, 8, 16, signed char, int, true>();
  expect_wmma<8, 32, 16, signed char, int, false>();
  expect_wmma<8, 8, 4, double, double, false>();
}

// Keeps two of each four elements, and returns them and their places, two bits for each.
std::pair<Matrix, std::vector<std::uint64_t>> prune(Matrix& a) {
  std::mt19937 random(4);
  Matrix kept{.rows = a.rows, .columns = a.columns / 2};
  std::vector<std::uint64_t> places(a.rows);
  for (int row = 0; row < a.rows; ++row) {
    for (int first = 0, count = 0; first < a.columns; first += 4) {
      const auto low = static_cast<int>(random() % 3);
      const int high = low + 1 + static_cast<int>(random() % (3 - low));
      for (int place = 0; place < 4; ++place) {
        float& value = a.at(row, first + place);
        if (place != low && place != high) {
          value = 0;
          continue;
        }
        places[row] |= static_cast<std::uint64_t>(place) << 2 * count;
        kept.at(row, count++) = value;
      }
    }
  }
  return {kept, places};
}

enum class Form : std::uint8_t { fp8, sparse_f16, sparse_fp8 };

__device__ unsigned metadata_of(Form form, const std::uint64_t* places) {
  const unsigned row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
  const unsigned lane = threadIdx.x % 4;
  if (form == Form::sparse_fp8) return places[row + lane % 2 * 8] >> lane / 2 * 32;
  if (lane < 2) return 0;  // The selector is 1.
  return __byte_perm(places[row], places[row + 8], lane == 2 ? 0x5410 : 0x7632);
}

// Each warp takes 16 rows of 32 stored bytes, and multiplies them by 8 columns.
template <Form kForm, bool kWgmma>
__global__ void multiply(const unsigned* a, const unsigned* b, const std::uint64_t* places,
                         float2* sums) {
  constexpr int kWordsOfB = kForm == Form::fp8 ? 8 : 16;
  const unsigned group = threadIdx.x % 32 / 4;
  const unsigned row = threadIdx.x / 32 * 16 + group;
  const unsigned lane = threadIdx.x % 4;
  unsigned x[4];
  unsigned y[4] = {};
  for (int i = 0; i < 4; ++i) x[i] = a[(row + i % 2 * 8) * 8 + i / 2 * 4 + lane];
  for (int i = 0; i < kWordsOfB / 4; ++i) y[i] = b[group * kWordsOfB + i * 4 + lane];
  float2 top = sums[row * 4 + lane];
  float2 bottom = sums[(row + 8) * 4 + lane];
  const unsigned metadata = kForm == Form::fp8 ? 0 : metadata_of(kForm, places);

  __shared__ alignas(128) unsigned core_matrices[4][32];
  if (threadIdx.x < 32) {
    for (int i = 0; i < 4; ++i) core_matrices[i][threadIdx.x] = y[i];
  }
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const std::uint64_t descriptor = __cvta_generic_to_shared(core_matrices) / 16 | 128 / 16 << 16;

#define OPERANDS                                             \
  : "+f"(top.x), "+f"(top.y), "+f"(bottom.x), "+f"(bottom.y) \
  : "r"(x[0]), "r"(x[1]), "r"(x[2]), "r"(x[3]), "r"(y[0]), "r"(y[1]), "r"(y[2]), "r"(y[3]), "r"(metadata), "l"(descriptor)
#define MMA(form, b, rest)                                                                    \
  asm volatile("mma" form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, " b ", {%0, %1, %2, %3}" rest \
               ";" OPERANDS)
#define WGMMA(form, rest)                                        \
  asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async" form  \
               " {%0, %1, %2, %3}, {%4, %5, %6, %7}, %13, " rest \
               "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" OPERANDS)
  if constexpr (kWgmma && kForm == Form::fp8) {
    WGMMA(".sync.aligned.m64n8k32.f32.e4m3.e5m2", "1, 1, 1");
  } else if constexpr (kWgmma && kForm == Form::sparse_f16) {
    WGMMA(".sp.sync.aligned.m64n8k32.f32.f16.f16", "%12, 1, 1, 1, 1, 0");
  } else if constexpr (kWgmma) {
    WGMMA(".sp.sync.aligned.m64n8k64.f32.e4m3.e5m2", "%12, 0, 1, 1, 1");
  } else if constexpr (kForm == Form::fp8) {
    MMA(".sync.aligned.m16n8k32.row.col.f32.e4m3.e5m2.f32", "{%8, %9}", "");
  } else if constexpr (kForm == Form::sparse_f16) {
    MMA(".sp::ordered_metadata.sync.aligned.m16n8k32.row.col.f32.f16.f16.f32", "{%8, %9, %10, %11}",
        ", %12, 1");
  } else {
    MMA(".sp::ordered_metadata.sync.aligned.m16n8k64.row.col.f32.e4m3.e5m2.f32",
        "{%8, %9, %10, %11}", ", %12, 0");
  }
  sums[row * 4 + lane] = top;
  sums[(row + 8) * 4 + lane] = bottom;
}

template <Form kForm, bool kWgmma, class A, class B>
std::vector<float> run(const Matrix& a, const Matrix& b, const Matrix& c,
                       const std::vector<std::uint64_t>& places = {0}) {
  const DeviceBuffer left(dense<A>(a));
  const DeviceBuffer right(dense<B>(b));
  const DeviceBuffer metadata(places);
  const DeviceBuffer sums(c.values);
  multiply<kForm, kWgmma><<<1, 128>>>(reinterpret_cast<unsigned*>(left.data()),
                                      reinterpret_cast<unsigned*>(right.data()), metadata.data(),
                                      reinterpret_cast<float2*>(sums.data()));
  return sums.download();
}

using E4m3 = __nv_fp8_e4m3;
using E5m2 = __nv_fp8_e5m2;

template <Form kForm, class A, class B>
void expect_both_instructions(int depth) {
  Matrix a = random_matrix(64, depth, 1);
  const Matrix b = random_matrix(8, depth, 2);
  const Matrix c = random_matrix(64, 8, 3);
  const auto [kept, places] = kForm == Form::fp8 ? decltype(prune(a)){a, {0}} : prune(a);
  EXPECT_EQ((run<kForm, false, A, B>(kept, b, c, places)), product(a, b, c)) << "mma.sync";
  EXPECT_EQ((run<kForm, true, A, B>(kept, b, c, places)), product(a, b, c)) << "wgmma";
}

TEST(Mma, OnFp8) { expect_both_instructions<Form::fp8, E4m3, E5m2>(32); }
TEST(Mma, WithASparseAOfF16) { expect_both_instructions<Form::sparse_f16, __half, __half>(32); }
TEST(Mma, WithASparseAOfFp8) { expect_both_instructions<Form::sparse_fp8, E4m3, E5m2>(64); }

// Every element of the second product is the sum of four products of 1 and 1.
__global__ void multiply_after_nans(float* d) {
  constexpr unsigned kNans = ~0U;
  constexpr unsigned kOne = 0x3F800000;
  constexpr unsigned kPlaces = 0x44444444;
  float sums[8] = {};
  asm volatile(
      "mma.sp::ordered_metadata.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
      "  {%0, %1, %2, %3}, {%8, %8}, {%8, %8}, {%0, %1, %2, %3}, %10, 0;"
      "mma.sp::ordered_metadata.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
      "  {%4, %5, %6, %7}, {%9, %9}, {%9, %9}, {%4, %5, %6, %7}, %10, 0;"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]), "+f"(sums[4]), "+f"(sums[5]),
        "+f"(sums[6]), "+f"(sums[7])
      : "r"(kNans), "r"(kOne), "r"(kPlaces));
  d[threadIdx.x] = sums[4] + sums[5] + sums[6] + sums[7];
}

TEST(Mma, AShallowProductOwesNothingToTheOneBeforeIt) {
  DeviceBuffer<float> d(32);
  multiply_after_nans<<<1, 32>>>(d.data());
  EXPECT_THAT(d.download(), testing::Each(16.0F));
}

// It is why a long sum of fp8 products must move to other registers as it goes.
TEST(Mma, AWgmmaOnFp8KeepsOnly13FractionBits) {
  const Matrix a{.rows = 64, .columns = 32, .values = std::vector<float>(2048, 1)};
  const Matrix b{.rows = 8, .columns = 32, .values = std::vector<float>(256, 1)};
  const auto added_to = [&](float sum, const auto& instruction) {
    return instruction(a, b, {.rows = 64, .columns = 8, .values = std::vector(512, sum)}, {0})[0] -
           sum;
  };
  EXPECT_EQ(added_to(0x1p13F, run<Form::fp8, true, E4m3, E5m2>), 32);
  EXPECT_EQ(added_to(0x1p14F, run<Form::fp8, true, E4m3, E5m2>), 0);
  EXPECT_EQ(added_to(0x1p14F, run<Form::fp8, false, E4m3, E5m2>), 32);
}

}  // namespace
