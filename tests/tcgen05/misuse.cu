// A kernel that compiles, unless a macro from CMakeLists.txt or the target spoils it.

#include <tcgen05/tcgen05.cuh>

#ifdef BAD_COLUMNS
constexpr int kColumns = 96;
#else
constexpr int kColumns = 128;
#endif

#ifdef BAD_M
constexpr int kM = 32;
#else
constexpr int kM = 128;
#endif

__global__ void multiply(tcgen05::SmemDescriptor a, tcgen05::SmemDescriptor b) {
  __shared__ tcgen05::Address tmem;
  tcgen05::alloc<kColumns>(tmem);
  tcgen05::mma(tmem, a, b, tcgen05::instruction_descriptor<tcgen05::MmaSpec{.m = kM, .n = 64}>(),
               tcgen05::Accumulate::no);
}
