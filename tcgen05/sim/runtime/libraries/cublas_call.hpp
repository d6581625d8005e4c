#pragma once

#include <cublas_v2.h>

#include "sim/runtime/libraries/library_call.hpp"

namespace sim {

inline cublasStatus_t cublas_call(const std::function<void(Device&)>& body) {
  switch (library_call(body)) {
    case cudaSuccess: return CUBLAS_STATUS_SUCCESS;
    case cudaErrorInvalidValue: return CUBLAS_STATUS_INVALID_VALUE;
    case cudaErrorInvalidResourceHandle: return CUBLAS_STATUS_NOT_INITIALIZED;
    case cudaErrorNotSupported: return CUBLAS_STATUS_NOT_SUPPORTED;
    case cudaErrorMemoryAllocation: return CUBLAS_STATUS_ALLOC_FAILED;
    default: return CUBLAS_STATUS_EXECUTION_FAILED;
  }
}

}  // namespace sim
