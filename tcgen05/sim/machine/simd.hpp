#pragma once

// Marks a second copy of a hot loop, which is called only where has_wide_vectors() holds.
#ifdef __x86_64__
#define SIM_WIDE_VECTORS __attribute__((target("avx2,fma,f16c,bmi2"), flatten))
#else
#define SIM_WIDE_VECTORS
#endif

namespace sim {

inline bool has_wide_vectors() {
#ifdef __x86_64__
  static const bool available = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                                __builtin_cpu_supports("bmi2");
  return available;
#else
  return false;
#endif
}

}  // namespace sim
