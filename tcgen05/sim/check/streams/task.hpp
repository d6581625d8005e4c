#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace sim {

/// A vector clock over queues: for each, how many of its tasks have ended. A queue is a stream, or
/// a chain of a graph's nodes.
class QueueClock {
 public:
  std::uint64_t operator[](std::size_t queue) const {
    return queue < counts_.size() ? counts_[queue] : 0;
  }

  void raise(std::size_t queue, std::uint64_t count) {
    if (queue >= counts_.size()) counts_.resize(queue + 1);
    counts_[queue] = std::max(counts_[queue], count);
  }

  void join(const QueueClock& other) {
    for (std::size_t queue = 0; queue < other.counts_.size(); ++queue) raise(queue, other[queue]);
  }

 private:
  std::vector<std::uint64_t> counts_;
};

/// One run of a kernel, a copy or the like. The simulator runs tasks one after another, but a GPU
/// may overlap any two that streams, events and the host's waits leave unordered.
struct Task {
  std::string what;   // "kernel k()"
  std::string where;  // "stream 2"
  std::size_t queue = 0;
  std::uint64_t number = 0;  // Counts from 1 within its queue.
  QueueClock ended{};        // What ends before it begins.
  /// A kernel that may in fact begin before its queue's previous kernel has ended.
  bool is_dependent = false;
};

}  // namespace sim
