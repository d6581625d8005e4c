// What peers.py calls through ctypes.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include <fmha/fmha.hpp>

namespace {

// Dense bf16 arrays of (batch, seq, heads, dim). bf16_kernels.py has the same fields.
struct Job {
  const __nv_bfloat16* q;
  const __nv_bfloat16* k;
  const __nv_bfloat16* v;
  __nv_bfloat16* out;
  float* lse;
  fmha::Shape q_shape;
  fmha::Shape k_shape;
  fmha::Sequences sequences;
  fmha::Workspace workspace;
  std::int64_t causal;
  std::int64_t window;  // Earlier keys; negative for all.
};

fmha::Arguments arguments_of(const Job& job) {
  return {.q = fmha::bshd(job.q, job.q_shape),
          .k = fmha::bshd(job.k, job.k_shape),
          .v = fmha::bshd(job.v, job.k_shape),
          .out = fmha::bshd(job.out, job.q_shape),
          .lse = job.lse,
          .sequences = job.sequences,
          .mask = job.causal != 0 ? fmha::Mask::causal : fmha::Mask::none,
          .window = job.window < 0 ? fmha::Window{} : fmha::Window{.left = job.window},
          .workspace = job.workspace};
}

}  // namespace

extern "C" std::size_t job_workspace_bytes(const void* job) {
  return fmha::workspace_bytes(arguments_of(*static_cast<const Job*>(job)));
}

/// Returns 0 on success.
extern "C" int run_job(const void* job, cudaStream_t stream) {
  const fmha::Status status = fmha::forward(arguments_of(*static_cast<const Job*>(job)), stream);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return static_cast<int>(status.code());
}

/// The best mean over bursts that are too short to fill the driver's queue.
extern "C" double host_seconds_per_job(const void* job, cudaStream_t stream) {
  constexpr int kBursts = 200;
  constexpr int kCalls = 50;
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int burst = 0; burst < kBursts; ++burst) {
    cudaStreamSynchronize(stream);
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCalls; ++call) run_job(job, stream);
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count() / kCalls;
}
