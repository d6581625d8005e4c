// Groups of eight wgmmas, first as they are written and then as ptxas serialises them.

#include <cstdint>
#include <cstdio>

namespace {

// ptxas serialises the wgmmas if a call may come while they run.
template <bool kMayCall>
__global__ void multiply(float* out, int laps) {
  __shared__ alignas(1024) float tile[2048];
  for (unsigned i = threadIdx.x; i < 2048; i += blockDim.x) tile[i] = 0;
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  constexpr std::uint64_t kSwizzledBy128 = std::uint64_t{1} << 62 | std::uint64_t{64} << 32;
  const std::uint64_t descriptor = kSwizzledBy128 | __cvta_generic_to_shared(tile) / 16;
  float d[4] = {};
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e4m3 {%0, %1, %2, %3}, %4, %4, 1, 1, 1;"
          : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
          : "l"(descriptor));
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    if (kMayCall && laps == 1) std::printf("One lap\n");
    asm volatile("wgmma.wait_group.sync.aligned 0;"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])::"memory");
  }
  out[threadIdx.x] = d[0];
}

}  // namespace

int main() {
  float* out = nullptr;
  cudaMalloc(&out, 128 * sizeof(float));
  multiply<false><<<1, 128>>>(out, 100);
  multiply<true><<<1, 128>>>(out, 100);
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
