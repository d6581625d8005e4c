// What the steps of the ladder share: D (M x N, bf16) = A (M x K) times B (N x K) transposed.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

namespace gemm {

struct Extents {
  int m, n, k;
};

enum class Format : std::uint8_t { bf16, nvfp4 };
enum class Epilogue : std::uint8_t { none, bias_gelu };

// All matrices are row-major, in device memory.
struct Problem {
  Extents size;
  const void* a;
  const void* b;
  void* d;
  // For nvfp4: a ue4m3 scale for each 16 of K, as layout::pack_scales() orders them.
  const void* a_scales;
  const void* b_scales;
  const float* bias;  // For Epilogue::bias_gelu: one for each column of D.
};

struct Step {
  std::string name;
  Extents tile;     // A problem's extents must be multiples of these.
  Extents example;  // The default size: small, but enough to reuse every buffer on three SMs.
  void (*launch)(const Problem&);
  Format format = Format::bf16;
  Epilogue epilogue = Epilogue::none;
};

// The steps that are linked into this program.
inline std::vector<Step>& steps() {
  static std::vector<Step> linked;
  return linked;
}

inline bool add_step(const Step& step) {
  steps().push_back(step);
  return true;
}

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

}  // namespace gemm
