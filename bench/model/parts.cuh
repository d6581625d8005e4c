#pragma once

#include "model/probe.hpp"

namespace probes {

// No result is ever -1, but the compiler cannot know that.
__device__ inline void keep(char* out, float result) {
  if (result == -1) *out = 1;
}

__device__ inline float chain(float x, int length) {
#pragma unroll 1
  for (int i = 0; i < length; ++i) x = fmaf(x, x, 1);
  return x;
}

}  // namespace probes
