// The tcgen05 wrappers on their own, with operands laid out by hand from the ISA's tables.

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <bit>
#include <cstring>

#include <tcgen05/tcgen05.cuh>

#include "support/device_buffer.hpp"
#include "support/matrices.hpp"

namespace tcgen05 {
namespace {

using std::uint32_t;

constexpr int kThreads = 128;
constexpr int kColumns = 64;

__device__ Address own_lanes(Address base) { return base.offset(warp_index() * kWarpThreads, 0); }

// Writes cells that name themselves and reads them in `kShape`; writes those back in `kShape` one
// half of the columns further on, and reads them plainly.
template <Shape kShape>
__global__ void round_trip(uint32_t* shaped, uint32_t* copied) {
  constexpr int kRegisters = 8;
  __shared__ Address tmem;
  if (warp_index() == 0) alloc<kColumns>(tmem);
  sync_cta();

  uint32_t cells[2 * kRegisters];
  for (int column = 0; column < 2 * kRegisters; ++column)
    cells[column] = threadIdx.x * 100 + column;
  st(own_lanes(tmem), cells);
  wait_st();
  uint32_t registers[kRegisters];
  ld<kShape>(registers, own_lanes(tmem));
  wait_ld(registers);
  st<kShape>(own_lanes(tmem).offset(0, kColumns / 2), registers);
  wait_st();
  ld(cells, own_lanes(tmem).offset(0, kColumns / 2));
  wait_ld(cells);

  for (int j = 0; j < kRegisters; ++j) {
    shaped[threadIdx.x * kRegisters + j] = registers[j];
    copied[threadIdx.x * kRegisters + j] = cells[j];
  }
  sync_cta();
  if (warp_index() == 0) dealloc<kColumns>(tmem);
}

// `expected` is what thread 5 of warp 2 gets, as 100 * lane + column.
template <Shape kShape>
void expect_shape(const std::vector<uint32_t>& expected) {
  const support::DeviceBuffer<uint32_t> shaped(kThreads * 8);
  const support::DeviceBuffer<uint32_t> copied(kThreads * 8);
  round_trip<kShape><<<1, kThreads>>>(shaped.data(), copied.data());
  const auto registers = shaped.download();
  EXPECT_EQ(std::vector(registers.begin() + 69 * 8, registers.begin() + 70 * 8), expected);
  const auto cells = copied.download();
  for (uint32_t i = 0; i < cells.size(); ++i) {
    if (kShape == Shape::k32x32b || i / 8 % 32 < 16) {
      ASSERT_EQ(cells[i], i / 8 * 100 + i % 8);
    }
  }
}

TEST(Transfer, EachShapeMovesTheCellsThatTheIsaDraws) {
  expect_shape<Shape::k32x32b>({6900, 6901, 6902, 6903, 6904, 6905, 6906, 6907});
  expect_shape<Shape::k16x64b>({7300, 7302, 7304, 7306, 7308, 7310, 7312, 7314});
  expect_shape<Shape::k16x128b>({6501, 7301, 6505, 7305, 6509, 7309, 6513, 7313});
  expect_shape<Shape::k16x256b>({6502, 6503, 7302, 7303, 6510, 6511, 7310, 7311});
}

// Rows of 32 bytes, K-major and unswizzled: all rows' first 16 bytes, then all rows' second.
template <int kRows>
struct Operand {
  uint4 halves[2][kRows];

  __device__ void fill(const void* rows) {
    for (auto i = threadIdx.x; i < 2 * kRows; i += kThreads)
      halves[i % 2][i / 2] = static_cast<const uint4*>(rows)[i];
  }

  [[nodiscard]] __device__ SmemDescriptor descriptor() const {
    return SmemDescriptor::encode({.start = smem_address(this) & 0x3FFFF,
                                   .leading_offset = kRows * 16,
                                   .stride_offset = 128});
  }
};

__device__ void sync_cluster() {
  fence_before_thread_sync();
  asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  fence_after_thread_sync();
}

// Computes the product, then adds it twice more and takes it away once: 2 A B^T in all.
template <Type kType, CtaGroup kGroup, bool kFromTmem>
__global__ void __cluster_dims__(static_cast<int>(kGroup))
    multiply(const uint4* a, const uint4* b, float* d) {
  constexpr int kCtas = static_cast<int>(kGroup);
  constexpr int kN = 32;
  constexpr auto kAdd =
      instruction_descriptor<MmaSpec{.m = 128 * kCtas, .n = kN, .a = kType, .cta_group = kGroup}>();
  constexpr auto kSubtract = instruction_descriptor<MmaSpec{
      .m = 128 * kCtas, .n = kN, .a = kType, .negate_b = true, .cta_group = kGroup}>();
  __shared__ Operand<128> shared_a;
  __shared__ Operand<kN / kCtas> shared_b;
  __shared__ Mbarrier done;
  __shared__ Address tmem;

  a += blockIdx.x * 128 * 2;
  shared_a.fill(a);
  shared_b.fill(b + blockIdx.x * kN / kCtas * 2);
  fence_proxy_async();
  if (threadIdx.x == 0) init_barriers(1, done);
  sync_cluster();
  if (warp_index() == 0) {
    alloc<kColumns, kGroup>(tmem);
    relinquish_alloc_permit<kGroup>();
  }
  sync_cta();
  const Address tmem_a = tmem.offset(0, kN);
  uint32_t row[8];
  memcpy(row, a + 2 * threadIdx.x, sizeof row);
  st(own_lanes(tmem_a), row);
  wait_st();
  sync_cluster();

  if (blockIdx.x == 0 && warp_index() == 0 && elect_one()) {
    for (int step = 0; step < 4; ++step) {
      const auto instruction = step == 2 ? kSubtract : kAdd;
      const Accumulate accumulate = step == 0 ? Accumulate::no : Accumulate::yes;
      kFromTmem ? mma(tmem, tmem_a, shared_b.descriptor(), instruction, accumulate)
                : mma(tmem, shared_a.descriptor(), shared_b.descriptor(), instruction, accumulate);
    }
    commit<kGroup>(done);
    done.wait(0);
  }
  __syncwarp();
  sync_cluster();
  float sums[kN];
  ld(sums, own_lanes(tmem));
  wait_ld(sums);
  for (int column = 0; column < kN; ++column)
    d[(blockIdx.x * 128 + threadIdx.x) * kN + column] = sums[column] / 2;
  sync_cluster();
  if (warp_index() == 0) dealloc<kColumns, kGroup>(tmem);
}

// A float with only the bits that a tf32 product sees.
struct Tf32 {
  float value = 0;

  Tf32() = default;
  explicit Tf32(float any) : value(std::bit_cast<float>(std::bit_cast<uint32_t>(any) & ~0x1FFFU)) {}
  explicit operator float() const { return value; }
};

template <class T, Type kType, CtaGroup kGroup, bool kFromTmem>
void expect_product() {
  constexpr int kCtas = static_cast<int>(kGroup);
  constexpr int kK = mma_k(kType);
  SCOPED_TRACE(testing::Message() << name_of(kType) << (kFromTmem ? ", TS" : ", SS")
                                  << ", CTAs: " << kCtas);
  const auto a = support::random_values<T>(128 * kCtas * kK, 1);
  const auto b = support::random_values<T>(32 * kK, 2);
  const support::DeviceBuffer<T> device_a(a);
  const support::DeviceBuffer<T> device_b(b);
  const support::DeviceBuffer<float> d(128 * kCtas * 32);
  multiply<kType, kGroup, kFromTmem><<<kCtas, kThreads>>>(reinterpret_cast<uint4*>(device_a.data()),
                                                          reinterpret_cast<uint4*>(device_b.data()),
                                                          d.data());
  EXPECT_TRUE(support::is_product(d.download(), a, b, kK));
}

template <CtaGroup kGroup, bool kFromTmem>
void expect_every_type() {
  expect_product<__nv_bfloat16, Type::bf16, kGroup, kFromTmem>();
  expect_product<__half, Type::fp16, kGroup, kFromTmem>();
  expect_product<Tf32, Type::tf32, kGroup, kFromTmem>();
  expect_product<__nv_fp8_e4m3, Type::e4m3, kGroup, kFromTmem>();
  expect_product<__nv_fp8_e5m2, Type::e5m2, kGroup, kFromTmem>();
}

TEST(Mma, FromSharedMemory) { expect_every_type<CtaGroup::one, false>(); }
TEST(Mma, FromTensorMemory) { expect_every_type<CtaGroup::one, true>(); }
TEST(Mma, OnAPairFromSharedMemory) { expect_every_type<CtaGroup::two, false>(); }
TEST(Mma, OnAPairFromTensorMemory) { expect_every_type<CtaGroup::two, true>(); }

}  // namespace
}  // namespace tcgen05
