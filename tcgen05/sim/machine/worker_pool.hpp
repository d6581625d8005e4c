#pragma once

#include <atomic>
#include <barrier>
#include <cstddef>
#include <functional>
#include <thread>
#include <vector>

namespace sim {

/// Threads that share out the indices of a loop. They sleep between loops, unlike OpenMP's, so that
/// several simulators can run side by side.
class WorkerPool {
 public:
  /// `size` counts the calling thread.
  explicit WorkerPool(std::size_t size) : barrier_(static_cast<std::ptrdiff_t>(size)) {
    for (std::size_t i = 1; i < size; ++i) {
      threads_.emplace_back([this] {
        for (barrier_.arrive_and_wait(); body_ != nullptr; barrier_.arrive_and_wait()) work();
      });
    }
  }

  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  ~WorkerPool() {
    body_ = nullptr;
    barrier_.arrive_and_wait();
  }

  /// `body` must not throw.
  void for_each(std::size_t count, const std::function<void(std::size_t)>& body) {
    body_ = &body;
    count_ = count;
    next_ = 0;
    barrier_.arrive_and_wait();
    work();
  }

 private:
  void work() {
    for (std::size_t i = next_++; i < count_; i = next_++) (*body_)(i);
    barrier_.arrive_and_wait();
  }

  const std::function<void(std::size_t)>* body_ = nullptr;
  std::size_t count_ = 0;
  std::atomic<std::size_t> next_ = 0;
  std::barrier<> barrier_;
  std::vector<std::jthread> threads_;
};

}  // namespace sim
