// What fp8.py calls through ctypes.

#include <cuda_runtime_api.h>

#include <cstdio>

#include <fmha/fp8.hpp>

namespace {

// Dense arrays of (batch, seq, heads, dim). fp8_kernels.py has the same fields.
struct Job {
  const void* q;
  const void* k;
  const void* v;
  __nv_bfloat16* out;
  const float* descales;  // One each for q, k and v.
  fmha::Shape q_shape;
  fmha::Shape k_shape;
  std::int64_t value_dim;
  const std::int32_t* key_lengths;
  fmha::PageTable pages;
  fmha::Workspace workspace;
  std::int64_t causal;
  std::int64_t q_is_e4m3;
};

fmha::Input view(const void* data, fmha::Type type, const fmha::Shape& shape) {
  return {.data = data, .type = type, .shape = shape, .strides = fmha::bshd_strides(shape)};
}

fmha::Arguments arguments_of(const Job& job) {
  const auto of_values = [&](fmha::Shape shape) {
    shape.dim = job.value_dim;
    return shape;
  };
  return {.q = view(job.q, job.q_is_e4m3 != 0 ? fmha::Type::e4m3 : fmha::Type::bf16, job.q_shape),
          .k = view(job.k, fmha::Type::e4m3, job.k_shape),
          .v = view(job.v, fmha::Type::e4m3, of_values(job.k_shape)),
          .out = fmha::bshd(job.out, of_values(job.q_shape)),
          .sequences = {.key_lengths = job.key_lengths, .pages = job.pages},
          .mask = job.causal != 0 ? fmha::Mask::causal : fmha::Mask::none,
          .workspace = job.workspace};
}

fmha::fp8::Descales descales_of(const Job& job) {
  const auto one = [&](int i) { return fmha::bshd(job.descales + i, {.seq = 1, .dim = 1}); };
  return {.q = one(0), .k = one(1), .v = one(2)};
}

}  // namespace

extern "C" std::size_t fp8_workspace_bytes(const void* given) {
  const Job& job = *static_cast<const Job*>(given);
  return fmha::fp8::workspace_bytes(arguments_of(job), descales_of(job));
}

/// Returns 0 on success.
extern "C" int run_fp8_job(const void* given, cudaStream_t stream) {
  const Job& job = *static_cast<const Job*>(given);
  const fmha::Status status = fmha::fp8::forward(arguments_of(job), descales_of(job), stream);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return static_cast<int>(status.code());
}
