#pragma once

#include <cstdint>

#include <tcgen05/detail/config.hpp>

// TCGEN05_ASM emits a tcgen05 instruction where the target has one, and never vanishes elsewhere.
#if !defined(__CUDA_ARCH__) || defined(__CUDA_ARCH_FEAT_SM100_ALL) || \
    (defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200)
#define TCGEN05_ASM(...) asm volatile(__VA_ARGS__)
#else
#if __CUDA_ARCH__ >= 1000 && __CUDA_ARCH__ < 1200
// `nvcc -arch=sm_100a` also compiles for plain compute_100, which must build but must not run.
#define TCGEN05_UNAVAILABLE() __trap()
#else
// Never defined: ptxas refuses the kernel and prints this name.
extern "C" __device__ void tcgen05_needs_sm_100a_or_sm_100f_and_is_absent_from_sm_90_and_sm_120();
#define TCGEN05_UNAVAILABLE() tcgen05_needs_sm_100a_or_sm_100f_and_is_absent_from_sm_90_and_sm_120()
#endif
// The dead statement keeps its operands in use, so that no warning fires.
#define TCGEN05_ASM(...)                  \
  do {                                    \
    TCGEN05_UNAVAILABLE();                \
    if (false) asm volatile(__VA_ARGS__); \
  } while (false)
#endif
