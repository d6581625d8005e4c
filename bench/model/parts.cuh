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

// The compiler neither drops nor joins these two.
template <class T>
__device__ T load_through_l1(const T* at) {
  unsigned words[4] = {};
  if constexpr (sizeof(T) == 16) {
    asm volatile("ld.global.ca.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "l"(at));
  } else {
    asm volatile("ld.global.ca.b32 %0, [%1];" : "=r"(words[0]) : "l"(at));
  }
  T value;
  memcpy(&value, words, sizeof value);
  return value;
}

template <class T>
__device__ void store(T* at, T value) {
  unsigned words[4] = {};
  memcpy(words, &value, sizeof value);
  if constexpr (sizeof(T) == 16) {
    asm volatile("st.global.wb.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(at), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  } else if constexpr (sizeof(T) == 8) {
    asm volatile("st.global.wb.v2.b32 [%0], {%1, %2};" ::"l"(at), "r"(words[0]), "r"(words[1])
                 : "memory");
  } else if constexpr (sizeof(T) == 4) {
    asm volatile("st.global.wb.b32 [%0], %1;" ::"l"(at), "r"(words[0]) : "memory");
  } else {
    asm volatile("st.global.wb.b16 [%0], %1;" ::"l"(at), "r"(words[0]) : "memory");
  }
}

}  // namespace probes
