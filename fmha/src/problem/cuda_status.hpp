#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include <fmha/fmha.hpp>

namespace fmha::detail {

/// The error is handed to the caller here, so the runtime's record of it is cleared.
inline Status cuda_status(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return {};
  cudaGetLastError();
  return {Status::Code::cuda_error,
          std::string("cannot ") + action + ": " + cudaGetErrorString(error)};
}

}  // namespace fmha::detail
