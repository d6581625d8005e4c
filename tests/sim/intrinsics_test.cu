// Blackwell's conversions and the rarer integer instructions, judged by the toolkit's host code for
// the same intrinsics.

#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>
#include <gmock/gmock.h>

#include <array>
#include <cstring>
#include <random>

#include "support/device_buffer.hpp"

namespace {

struct Results {
  unsigned words[16];
};

template <class To, class From>
__host__ __device__ To same_bits(const From& from) {
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

__host__ __device__ Results compute(unsigned a, unsigned b, unsigned c) {
  const float2 pair{same_bits<float>(a), same_bits<float>(b)};
  const auto halves = same_bits<__nv_bfloat162_raw>(a);
  const auto narrow = static_cast<unsigned short>(c);
  return {{__nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundPosInf),
           __nv_cvt_float2_to_e8m0x2(pair, __NV_NOSAT, cudaRoundPosInf),
           __nv_cvt_float2_to_e8m0x2(pair, __NV_SATFINITE, cudaRoundZero),
           __nv_cvt_bfloat162raw_to_e8m0x2(halves, __NV_NOSAT, cudaRoundZero),
           __nv_cvt_bfloat162raw_to_e8m0x2(halves, __NV_SATFINITE, cudaRoundPosInf),
           same_bits<unsigned>(__nv_cvt_e8m0x2_to_bf162raw(narrow)),
           __nv_cvt_float2_to_fp4x2(pair, __NV_E2M1, cudaRoundNearest),
           __nv_cvt_float2_to_fp6x2(pair, __NV_E2M3, cudaRoundNearest),
           __nv_cvt_float2_to_fp6x2(pair, __NV_E3M2, cudaRoundNearest),
           same_bits<unsigned>(__nv_cvt_fp4x2_to_halfraw2(narrow & 0xFF, __NV_E2M1)),
           same_bits<unsigned>(__nv_cvt_fp6x2_to_halfraw2(narrow & 0x3F3F, __NV_E2M3)),
           same_bits<unsigned>(__nv_cvt_fp6x2_to_halfraw2(narrow & 0x3F3F, __NV_E3M2)),
           __viaddmax_s16x2(a, b, c), __viaddmin_u16x2(a, b, c), __vimin3_s16x2_relu(a, b, c),
           __vimax3_u16x2(a, b, c)}};
}

__global__ void compute_all(const unsigned* inputs, Results* results) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  results[i] = compute(inputs[i], inputs[i + 1], inputs[i + 2]);
}

TEST(Intrinsics, GiveWhatTheirHostVersionsGive) {
  constexpr int kCount = 1 << 17;
  std::mt19937 generator(1);
  // Every bf16, alone and with random bits below it.
  std::vector<unsigned> inputs(kCount + 2);
  for (unsigned i = 0; i < kCount; ++i)
    inputs[i] = i / 2 << 16 | (i % 2 == 0 ? 0 : generator() & 0xFFFF);
  std::shuffle(inputs.begin(), inputs.end(), generator);
  const support::DeviceBuffer<unsigned> on_device(inputs);
  const support::DeviceBuffer<Results> out(kCount);
  compute_all<<<kCount / 256, 256>>>(on_device.data(), out.data());
  const auto results = out.download();
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(std::to_array(results[i].words),
              std::to_array(compute(inputs[i], inputs[i + 1], inputs[i + 2]).words))
        << std::hex << inputs[i] << ' ' << inputs[i + 1] << ' ' << inputs[i + 2];
  }
}

}  // namespace
