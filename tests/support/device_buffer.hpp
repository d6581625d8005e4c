#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "support/gpu.hpp"

namespace support {

inline void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

/// An array in device memory.
template <class T>
class DeviceBuffer {
 public:
  /// Every byte starts as 0xFF, which is a NaN in each float type, so unwritten results show.
  explicit DeviceBuffer(std::size_t size) : size_(size) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes()));
    memory_.reset(memory);
    check(cudaMemset(memory, 0xFF, bytes()));
  }

  explicit DeviceBuffer(const std::vector<T>& values) : DeviceBuffer(values.size()) {
    check(cudaMemcpy(memory_.get(), std::as_bytes(std::span(values)).data(), bytes(),
                     cudaMemcpyHostToDevice));
  }

  [[nodiscard]] T* data() const { return static_cast<T*>(memory_.get()); }

  /// Waits for the device, and throws if a launch has failed.
  [[nodiscard]] std::vector<T> download() const {
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    std::vector<T> values(size_);
    check(cudaMemcpy(values.data(), data(), bytes(), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return size_ * sizeof(T); }

  std::size_t size_;
  std::unique_ptr<void, cudaError_t (*)(void*)> memory_{nullptr, cudaFree};
};

}  // namespace support
