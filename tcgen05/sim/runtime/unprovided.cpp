// Every function that the toolkit's runtime and driver export gets a weak stand-in, which names the
// call and ends the program. The other files of this folder override those that they provide.
// This file must not see the CUDA headers, whose prototypes would clash.

#include "sim/runtime/refusal.hpp"

#define SIM_API_FUNCTION(name)                            \
  extern "C" __attribute__((weak)) void name() {          \
    sim::refuse_call(#name, __builtin_return_address(0)); \
  }

#include "cuda_api_functions.inc"
