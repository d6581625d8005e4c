#pragma once

#include "common/config.cuh"
#include "common/cuda_status.hpp"

namespace fmha::detail {

inline constexpr int kMaxSharedBytes = 227 * 1024;

/// A kernel's one parameter.
template <class Config>
struct Parameters {
  CUtensorMap q;
  typename Config::KvLoader kv;
  Problem problem;
  Schedule schedule;
};

/// Walks through this CTA's share of the work. The grid is never larger than the work.
template <class Config>
class WorkCursor {
 public:
  TCGEN05_DEVICE explicit WorkCursor(const Parameters<Config>& parameters)
      : parameters_(parameters), place_{.seat = static_cast<int>(blockIdx.x)} {}

  [[nodiscard]] TCGEN05_DEVICE bool valid() const { return parameters_.schedule.has(place_); }
  TCGEN05_DEVICE Work operator*() const {
    return parameters_.schedule.template work<Config::kTiling>(place_, parameters_.problem);
  }
  TCGEN05_DEVICE void operator++() { parameters_.schedule.advance(place_); }

 private:
  const Parameters<Config>& parameters_;
  Schedule::Place place_;
};

/// The kernel's dynamic shared memory. With no static part before it, it begins on 1024 bytes.
template <class Shared>
TCGEN05_DEVICE Shared& shared_memory() {
  static_assert(sizeof(Shared) <= kMaxSharedBytes, "the tiles do not fit in shared memory");
  extern __shared__ __align__(1024) std::byte bytes[];
  return *reinterpret_cast<Shared*>(bytes);
}

template <class Config>
Status launch(void (*kernel)(Parameters<Config>), int threads, int shared_bytes, const Call& call) {
  Parameters<Config> parameters;
  parameters.problem = call.problem;
  if (Status status = parameters.schedule.plan(call, Config::kTiling); !status.ok()) return status;
  if (Status status = encode_map(Config::kQ, call.arguments.q, parameters.q); !status.ok())
    return status;
  if (Status status = parameters.kv.prepare(call.arguments, Config::kK, Config::kV); !status.ok())
    return status;

  void* arguments[] = {&parameters};
  cudaError_t error =
      cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes);
  if (error == cudaSuccess)
    error = cudaLaunchKernel(kernel, parameters.schedule.ctas(), threads, arguments, shared_bytes,
                             call.stream);
  return cuda_status(error, "launch the attention kernel");
}

/// The wider of the two head dims, which decides the kernel.
inline std::int64_t widest_dim(const Call& call) {
  return std::max(call.arguments.q.shape.dim, call.arguments.v.shape.dim);
}

}  // namespace fmha::detail
