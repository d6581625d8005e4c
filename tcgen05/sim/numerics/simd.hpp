#pragma once

// Each marks another copy of a hot loop, which is called only where the CPU has those vectors.
#ifdef __x86_64__
#define SIM_WIDE_VECTORS __attribute__((target("avx2,fma,f16c,bmi2"), flatten))
#define SIM_WIDEST_VECTORS                                                                      \
  __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,fma,bmi2,prefer-vector-width=512"), \
                 flatten))
#else
#define SIM_WIDE_VECTORS
#define SIM_WIDEST_VECTORS
#endif

namespace sim {

/// The floats in the CPU's vectors: 4, 8 or 16. The variable TCGEN05_SIM_VECTOR_FLOATS lowers it,
/// so that one machine can test every copy of a loop.
int vector_floats();

inline bool has_wide_vectors() { return vector_floats() >= 8; }

}  // namespace sim
