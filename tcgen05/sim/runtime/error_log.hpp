#pragma once

#include <cuda.h>

#include <deque>
#include <string>

#include "sim/runtime/handles.hpp"

namespace sim {

/// The driver's log of why calls failed, a line for each.
class ErrorLog {
 public:
  struct Listener {
    CUlogsCallback callback;
    void* data;
  };

  void add(cudaError_t code, std::string reason);
  Handles<CUlogsCallbackHandle, Listener>& listeners() { return listeners_; }

  /// The number of the next line.
  [[nodiscard]] CUlogIterator end() const { return count_; }
  /// The lines from number `first` on, as far as they are still kept.
  [[nodiscard]] std::string since(CUlogIterator first) const;

 private:
  std::deque<std::string> lines_;
  CUlogIterator count_ = 0;
  Handles<CUlogsCallbackHandle, Listener> listeners_;
};

}  // namespace sim
