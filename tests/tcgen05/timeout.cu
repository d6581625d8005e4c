// With the timeout on, a wait that ends is as before, and one that does not is named.

#define TCGEN05_WAIT_TIMEOUT_MS 5

#include <tcgen05/ring.cuh>

// Warp 0 fills the ring's one buffer `fills` times, and warp 1 expects that twice.
__global__ void hand_over(int fills) {
  __shared__ tcgen05::Ring<1> ring;
  if (threadIdx.x == 0) ring.init(32, 32);
  __syncthreads();
  tcgen05::RingCursor<1> at;
  if (tcgen05::warp_index() == 1) {
    for (int i = 0; i < 2; ++i, ++at) {
      ring.wait_full(at);  // CMakeLists.txt looks for this line's number.
      ring.empty(at).arrive();
    }
  } else {
    for (int i = 0; i < fills; ++i, ++at) {
      ring.wait_empty(at);
      ring.full(at).arrive();
    }
  }
}

int main() {
  hand_over<<<1, 64>>>(2);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  hand_over<<<1, 64>>>(1);
  if (cudaDeviceSynchronize() != cudaSuccess) std::puts("The second kernel stopped.");
}
