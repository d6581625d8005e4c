#pragma once

#include <cuda_runtime_api.h>

namespace sim {

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* driver_name;
  const char* description;
};

/// Takes a code of either API, since the two number their errors alike.
const ErrorText& text_of(int code);

}  // namespace sim
