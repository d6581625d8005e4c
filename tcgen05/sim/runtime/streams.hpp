#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "sim/runtime/graph.hpp"
#include "sim/runtime/handles.hpp"

namespace sim {

/// Streams and events. Work runs at once unless its stream is being captured, but each task is told
/// what a GPU would have finished before it. A capture is held to a GPU's rules.
class Streams {
 public:
  cudaStream_t create(unsigned flags);
  void destroy(cudaStream_t handle);
  unsigned flags_of(cudaStream_t handle) { return stream(handle).flags; }
  unsigned long long id_of(cudaStream_t handle) { return stream(handle).id; }
  Queues& queues() { return queues_; }

  void enqueue(cudaStream_t handle, Work work);
  void synchronize(cudaStream_t handle);
  void synchronize_all();
  /// For a call in which the host waits for the stream.
  void require_uncaptured(cudaStream_t handle);
  /// For a call, such as cudaMalloc, that only a relaxed capture allows.
  void require_no_strict_capture();
  static cudaStreamCaptureMode& thread_capture_mode();

  cudaEvent_t create_event(unsigned flags) { return events_.add({.flags = flags}); }
  void destroy(cudaEvent_t handle) { events_.remove(handle); }
  /// An external record or wait takes place each time that its graph runs.
  void record(cudaEvent_t event, cudaStream_t handle, bool external);
  void wait(cudaStream_t handle, cudaEvent_t event, bool external);
  void synchronize(cudaEvent_t handle);
  float milliseconds_between(cudaEvent_t start, cudaEvent_t end);

  Handles<cudaGraph_t, Graph>& graphs() { return graphs_; }
  void begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode);
  cudaGraph_t end_capture(cudaStream_t handle);
  cudaStreamCaptureStatus capture_status(cudaStream_t handle, unsigned long long* id = nullptr,
                                         cudaGraph_t* graph = nullptr);

 private:
  struct Stream;

  struct Capture {
    unsigned long long id;
    const Stream* origin;
    cudaStreamCaptureMode mode;
    cudaGraph_t graph;
    std::thread::id thread = std::this_thread::get_id();
    bool is_invalid = false;
    bool has_ended = false;
  };

  /// A point in a capture: the nodes that the next one there depends on.
  struct CapturePoint {
    std::shared_ptr<Capture> capture{};
    std::vector<std::size_t> nodes{};
  };

  struct Stream {
    unsigned long long id = 0;
    unsigned flags = 0;
    std::size_t queue = 0;
    QueueClock ended{};  // Once its latest work has.
    bool ends_with_kernel = false;
    CapturePoint point{};

    [[nodiscard]] bool is_blocking() const { return (flags & cudaStreamNonBlocking) == 0; }
  };

  struct Event {
    unsigned flags = 0;
    std::optional<std::chrono::steady_clock::time_point> time{};
    QueueClock ended{};
    CapturePoint point{};
  };

  [[noreturn]] static void invalidate(Capture& capture, cudaError_t code, const char* reason);
  Stream& stream(cudaStream_t handle);
  /// The same for a call that uses the stream, which a capture elsewhere may forbid.
  Stream& stream_to_use(cudaStream_t handle);
  /// The legacy stream and the blocking streams wait for each other.
  [[nodiscard]] const QueueClock& implied_by(const Stream& blocking) const {
    return &blocking == &legacy_ ? blocking_ : legacy_.ended;
  }

  Queues queues_;
  Stream legacy_{.queue = queues_.open()};
  QueueClock blocking_;  // The work of all streams that the legacy stream waits for.
  Handles<cudaStream_t, Stream> streams_;
  Handles<cudaEvent_t, Event> events_;
  Handles<cudaGraph_t, Graph> graphs_;
  unsigned long long stream_count_ = 0;
  unsigned long long capture_count_ = 0;
};

}  // namespace sim
