#pragma once

#include <cuda_runtime_api.h>

#include <string>

namespace sim {

/// Thrown to make an API call return an error. The reason goes to the driver's log.
struct ApiError {
  cudaError_t code = cudaErrorInvalidValue;
  std::string reason{};
};

inline void require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) throw ApiError{.code = code};
}

inline void require(bool holds, const std::string& reason,
                    cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) throw ApiError{.code = code, .reason = reason};
}

/// What a pointer argument points to.
template <class T>
T& given(T* pointer) {
  if (pointer == nullptr) throw ApiError{.reason = "a pointer argument is null"};
  return *pointer;
}

/// Stores a result that the caller need not ask for.
template <class T, class Value>
void offer(T* pointer, const Value& value) {
  if (pointer != nullptr) *pointer = value;
}

}  // namespace sim
