// A program for findings_test.cpp, which finds lines by their remarks. Its argument is "faults" or
// "product".

#include <cstdint>
#include <string_view>

namespace {

__device__ __forceinline__ void overrun(int* array) { array[threadIdx.x + 4] = 1; }

__global__ void overrun_twice(int* array, int* other) {
  overrun(array);  // first overrun
  overrun(other);  // second overrun
}

__global__ void hang() { asm volatile("bar.sync 1, 64;"); }

__global__ void race(int* array) {
  __shared__ int words[2];
  if (threadIdx.x % 32 == 0) words[blockIdx.y] = static_cast<int>(threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) array[blockIdx.x] = words[blockIdx.y + 1] < 0 ? 5 : 7;
}

// A and B are K-major tf32 with no swizzle, and B is the first 16 rows of A.
__global__ void product() {
  __shared__ alignas(128) float values[1024];
  __shared__ std::uint64_t done;
  __shared__ std::uint32_t tmem;
  const auto address = [](const void* object) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(object));
  };
  for (auto i = threadIdx.x; i < 1024; i += 32) values[i] = i + blockIdx.x;  // fill
  asm volatile(
      "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(address(&tmem))
      : "memory");
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1;" ::"r"(address(&done)));
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();
  const std::uint64_t operand = 0x400800800000 | address(values) >> 4;
  const auto multiply = [&](std::uint64_t a) {
    asm volatile("tcgen05.mma.cta_group::1.kind::tf32 [%0], %1, %2, 0x08040910, 0;" ::"r"(tmem),
                 "l"(a), "l"(operand));
  };
  if (threadIdx.x == 0) {
    for (int i = 0; i < 2; ++i) multiply(i == 0 ? operand & ~0xFF0000ULL : operand);  // product
    asm volatile(
        "tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];" ::"r"(
            address(&done)));
  }
  __syncwarp();
  const auto wait = [&] {
    asm volatile(
        "{ .reg .pred p; again: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra again; }" ::
            "r"(address(&done)));
  };
  wait();  // wait
  asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(tmem));
}

}  // namespace

int main(int argc, char** argv) {
  int* arrays[2] = {};
  for (int*& array : arrays) cudaMalloc(&array, 4 * sizeof(int));
  if (argc > 1 && argv[1] == std::string_view("faults")) {
    for (int launch = 0; launch < 2; ++launch) overrun_twice<<<3, 64>>>(arrays[0], arrays[1]);
    hang<<<1, 32>>>();
    race<<<2, 64>>>(arrays[0]);
  } else {
    product<<<2, 32>>>();
  }
  return cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
