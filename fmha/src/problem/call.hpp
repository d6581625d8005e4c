#pragma once

#include <cstddef>
#include <initializer_list>

#include <fmha/fp8.hpp>

#include "problem/device.hpp"
#include "problem/problem.hpp"

namespace fmha::detail {

/// A validated call whose q is not empty, on its way to a kernel.
struct Call {
  const Arguments& arguments;
  Problem problem;
  DeviceInfo device;
  CUstream_st* stream;
  bool has_workspace;                       // Or will have, if the caller only asks about it.
  const fp8::Descales* descales = nullptr;  // Only for the FP8 kernels.
};

/// Hands out the caller's workspace. Given none, it only counts.
class WorkspaceArena {
 public:
  explicit WorkspaceArena(void* data) : data_(static_cast<std::byte*>(data)) {}

  /// Null if `count` is 0.
  template <class T>
  T* take(std::size_t count) {
    T* array = data_ == nullptr || count == 0 ? nullptr : reinterpret_cast<T*>(data_ + used_);
    used_ += (count * sizeof(T) + 15) / 16 * 16;
    return array;
  }

  [[nodiscard]] std::size_t used() const { return used_; }

 private:
  std::byte* data_;
  std::size_t used_ = 0;
};

inline Status first_failure(std::initializer_list<Status> statuses) {
  for (const Status& status : statuses) {
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace fmha::detail
