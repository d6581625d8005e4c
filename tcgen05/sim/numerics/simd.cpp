#include "sim/numerics/simd.hpp"

#include <algorithm>
#include <cstdlib>

namespace sim {
namespace {

int floats_of_cpu() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl"))
    return 16;
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi2"))
    return 8;
#endif
  return 4;
}

}  // namespace

int vector_floats() {
  static const int floats = [] {
    const char* limit = std::getenv("TCGEN05_SIM_VECTOR_FLOATS");
    const long wanted = limit == nullptr ? 16 : std::strtol(limit, nullptr, 10);
    return std::min(floats_of_cpu(), wanted >= 16 ? 16 : wanted >= 8 ? 8 : 4);
  }();
  return floats;
}

}  // namespace sim
