// Every function of NVIDIA's runtime, driver and cuBLAS gets a weak definition, which names the
// call and ends the program. The files in api/ and libraries/ override those that they provide.
// This file must not see the CUDA headers, whose prototypes would clash.

#include "sim/runtime/refusal.hpp"

#define SIM_API_FUNCTION(name)                            \
  extern "C" __attribute__((weak)) void name() {          \
    sim::refuse_call(#name, __builtin_return_address(0)); \
  }

#include "cuda_api_functions.inc"
