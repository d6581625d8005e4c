#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "sim/runtime/api_error.hpp"

namespace sim {

/// Objects that a program holds by an opaque handle. A stale or wild handle is an error.
template <class Handle, class Object>
class Handles {
 public:
  Handle add(Object object) {
    // Handles are numbers, never reused, and above those that stand for the default streams.
    const auto handle = reinterpret_cast<Handle>(next_ += 16);  // NOLINT(performance-no-int-to-ptr)
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  Object& at(Handle handle) {
    const auto found = objects_.find(handle);
    if (found == objects_.end())
      throw ApiError{.code = cudaErrorInvalidResourceHandle, .reason = "a handle is stale or wild"};
    return found->second;
  }

  void remove(Handle handle) {
    at(handle);
    objects_.erase(handle);
  }

  auto begin() { return objects_.begin(); }
  auto end() { return objects_.end(); }

 private:
  std::map<Handle, Object> objects_;
  std::uintptr_t next_ = 0x1000;
};

}  // namespace sim
