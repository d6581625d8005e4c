// Even work, by CTAs that take over those which have not started. It needs Blackwell.

#include <tcgen05/tcgen05.cuh>

namespace {

__global__ void take_over(float* out) {
  __shared__ tcgen05::CancelResponse response;
  __shared__ tcgen05::Mbarrier answered;
  tcgen05::init_barriers(1, answered);
  float x = 1;
  for (unsigned turn = 0;; ++turn) {
    for (int lap = 0; lap < 200; ++lap) x = __sinf(x);
    answered.arrive_expect(sizeof response);
    tcgen05::try_cancel(response, answered);
    answered.wait(turn % 2);
    if (!tcgen05::query_cancel(response).succeeded) break;
    tcgen05::fence_proxy_async();
  }
  out[blockIdx.x] = x;
}

}  // namespace

int main() {
  constexpr int kCtas = 7 * 148;
  float* out = nullptr;
  cudaMalloc(&out, kCtas * sizeof(float));
  // Its shared memory leaves room for one CTA on an SM.
  const tcgen05::Status status =
      tcgen05::launch(take_over, {.grid = kCtas, .shared_bytes = 1 << 17}, out);
  return status.ok() && cudaDeviceSynchronize() == cudaSuccess ? 0 : 1;
}
