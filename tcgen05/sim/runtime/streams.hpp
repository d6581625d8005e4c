#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "sim/runtime/handles.hpp"

namespace sim {

using Work = std::function<void()>;
/// In the order of their capture, which no dependency runs against.
using Graph = std::vector<Work>;

/// Streams and events. Work runs at once unless its stream is being captured, so they order
/// nothing, but a capture is held to the rules that a GPU holds it to.
class Streams {
 public:
  cudaStream_t create(unsigned flags);
  void destroy(cudaStream_t handle);
  unsigned flags_of(cudaStream_t handle);
  /// Makes stream 0 mean the calling thread's own.
  static void use_per_thread_default();

  void enqueue(cudaStream_t handle, Work work);
  void enqueue_kernel(cudaStream_t handle, Work work);
  /// Whether the latest work of all was a kernel in this stream, and the host has not waited for
  /// it.
  bool ends_with_kernel(cudaStream_t handle) { return open_kernel_ == resolve(handle); }
  void synchronize(cudaStream_t handle);
  void synchronize_all();
  /// For a call, such as cudaMalloc, that only a relaxed capture allows.
  void require_no_strict_capture();
  static cudaStreamCaptureMode& thread_capture_mode();

  cudaEvent_t create_event(unsigned flags);
  void destroy(cudaEvent_t handle) { events_.remove(handle); }
  /// An external record takes place each time that its graph runs.
  void record(cudaEvent_t event, cudaStream_t stream, bool external);
  void wait(cudaStream_t stream, cudaEvent_t event);
  void synchronize(cudaEvent_t handle);
  float milliseconds_between(cudaEvent_t start, cudaEvent_t end);

  void begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode);
  Graph end_capture(cudaStream_t handle);
  cudaStreamCaptureStatus capture_status(cudaStream_t handle, unsigned long long* id);

 private:
  /// For each stream, how much of its captured work comes before a point.
  using Progress = std::map<cudaStream_t, std::size_t>;

  struct Capture {
    unsigned long long id;
    cudaStream_t origin;
    cudaStreamCaptureMode mode;
    std::thread::id thread = std::this_thread::get_id();
    Graph graph{};
    Progress total{};
    bool spoilt = false;
    bool ended = false;
  };

  struct Stream {
    unsigned flags = 0;
    std::shared_ptr<Capture> capture{};
    Progress progress{};
  };

  struct Event {
    unsigned flags = 0;
    std::optional<std::chrono::steady_clock::time_point> time{};
    std::shared_ptr<Capture> capture{};
    Progress progress{};
  };

  [[noreturn]] static void spoil(Capture& capture, cudaError_t code, const char* reason);
  /// Null for the legacy stream.
  cudaStream_t resolve(cudaStream_t handle);
  /// The stream if it is being captured, and otherwise null.
  Stream* if_captured(cudaStream_t handle);

  Handles<cudaStream_t, Stream> streams_;
  Handles<cudaEvent_t, Event> events_;
  unsigned long long captures_ = 0;
  std::optional<cudaStream_t> open_kernel_;
};

}  // namespace sim
