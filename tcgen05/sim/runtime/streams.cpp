#include "sim/runtime/streams.hpp"

#include <algorithm>

#include "sim/runtime/per_thread_stream.hpp"

namespace sim {
namespace {

bool all_precede(const Graph& graph, const std::vector<std::size_t>& last_nodes) {
  std::vector<bool> precedes(graph.size());
  for (const std::size_t node : last_nodes) precedes[node] = true;
  for (std::size_t node = graph.size(); node-- > 0;) {
    if (!precedes[node]) return false;
    for (const std::size_t other : graph[node].dependencies) precedes[other] = true;
  }
  return true;
}

}  // namespace

cudaStreamCaptureMode& Streams::thread_capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void Streams::invalidate(Capture& capture, cudaError_t code, const char* reason) {
  capture.is_invalid = true;
  throw ApiError{.code = code, .reason = reason};
}

Streams::Stream& Streams::stream(cudaStream_t handle) {
  if (handle == cudaStreamPerThread || (handle == nullptr && default_stream_is_per_thread())) {
    thread_local cudaStream_t own = create(0);
    return streams_.at(own);
  }
  return handle == nullptr || handle == cudaStreamLegacy ? legacy_ : streams_.at(handle);
}

Streams::Stream& Streams::stream_to_use(cudaStream_t handle) {
  Stream& used = stream(handle);
  if (&used != &legacy_) return used;
  for (auto& [other_handle, other] : streams_) {
    if (other.point.capture && other.is_blocking()) {
      invalidate(*other.point.capture, cudaErrorStreamCaptureImplicit,
                 "the legacy stream would wait for a stream that is being captured");
    }
  }
  return used;
}

cudaStream_t Streams::create(unsigned flags) {
  return streams_.add({.id = ++stream_count_, .flags = flags, .queue = queues_.open()});
}

void Streams::destroy(cudaStream_t handle) {
  queues_.close(streams_.at(handle).queue);
  streams_.remove(handle);
}

void Streams::enqueue(cudaStream_t handle, Work work) {
  Stream& target = stream_to_use(handle);
  if (const auto& capture = target.point.capture) {
    require(!capture->is_invalid, cudaErrorStreamCaptureInvalidated);
    Graph& graph = graphs_.at(capture->graph);
    graph.push_back({.work = std::move(work),
                     .dependencies = std::exchange(target.point.nodes, {graph.size()})});
    return;
  }
  const QueueClock& implied = implied_by(target);
  const bool follows_kernel =
      std::exchange(target.ends_with_kernel, work.kind != Work::Kind::other) &&
      (!target.is_blocking() || implied[target.queue] < target.ended[target.queue]);
  if (target.is_blocking()) target.ended.join(implied);
  target.ended = queues_.run(
      work, target.queue,
      &target == &legacy_ ? "the default stream" : "stream " + std::to_string(target.id),
      target.ended, follows_kernel);
  if (target.is_blocking() && &target != &legacy_) blocking_.join(target.ended);
}

void Streams::require_uncaptured(cudaStream_t handle) {
  if (const auto& capture = stream_to_use(handle).point.capture) {
    invalidate(*capture, cudaErrorStreamCaptureUnsupported,
               "the host cannot wait for a stream that is being captured");
  }
}

void Streams::synchronize(cudaStream_t handle) {
  require_uncaptured(handle);
  const Stream& awaited = stream(handle);
  queues_.await(awaited.ended);
  if (awaited.is_blocking()) queues_.await(implied_by(awaited));
}

void Streams::synchronize_all() {
  for (auto& [handle, each] : streams_) require_uncaptured(handle);
  queues_.await(queues_.issued());
}

void Streams::require_no_strict_capture() {
  if (thread_capture_mode() == cudaStreamCaptureModeRelaxed) return;
  for (auto& [handle, each] : streams_) {
    if (!each.point.capture) continue;
    Capture& capture = *each.point.capture;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != cudaStreamCaptureModeRelaxed
                             : capture.mode == cudaStreamCaptureModeGlobal &&
                                   thread_capture_mode() == cudaStreamCaptureModeGlobal;
    if (forbids)
      invalidate(capture, cudaErrorStreamCaptureUnsupported,
                 "only a relaxed capture allows this call");
  }
}

void Streams::record(cudaEvent_t event, cudaStream_t handle, bool external) {
  Event& recorded = events_.at(event);
  if (const CapturePoint& point = stream_to_use(handle).point; point.capture && !external) {
    recorded = {.flags = recorded.flags, .point = point};
    return;
  }
  enqueue(handle, {.what = "an event", .run = [this, event](const Task& task) {
                     events_.at(event) = {.flags = events_.at(event).flags,
                                          .time = std::chrono::steady_clock::now(),
                                          .ended = task.ended};
                   }});
}

void Streams::wait(cudaStream_t handle, cudaEvent_t event, bool external) {
  const Event& awaited = events_.at(event);
  Stream& waiter = stream_to_use(handle);
  const auto& [capture, nodes] = awaited.point;
  if (external || (!capture && !waiter.point.capture)) {
    return enqueue(handle, {.what = "a wait", .run = [this, event](Task& task) {
                              task.ended.join(events_.at(event).ended);
                            }});
  }
  if (!capture) {
    if (!awaited.time) return;
    invalidate(*waiter.point.capture, cudaErrorStreamCaptureIsolation,
               "a capture cannot wait for an event from outside it");
  }
  require(!capture->has_ended, "the event's capture has ended");
  if (&waiter == &legacy_)
    invalidate(*capture, cudaErrorStreamCaptureImplicit, "the legacy stream cannot join a capture");
  if (waiter.point.capture && waiter.point.capture != capture)
    invalidate(*waiter.point.capture, cudaErrorStreamCaptureMerge, "two captures cannot be merged");
  waiter.point.capture = capture;
  for (const std::size_t node : nodes) {
    if (std::ranges::count(waiter.point.nodes, node) == 0) waiter.point.nodes.push_back(node);
  }
}

void Streams::synchronize(cudaEvent_t handle) {
  const Event& event = events_.at(handle);
  if (const auto& capture = event.point.capture; capture && !capture->has_ended)
    invalidate(*capture, cudaErrorCapturedEvent, "the event was last recorded in a capture");
  queues_.await(event.ended);
}

// The time that the simulator took, which says nothing about a GPU. A GPU answers only once both
// events are complete, so an answer counts as a wait.
float Streams::milliseconds_between(cudaEvent_t start, cudaEvent_t end) {
  const auto time_of = [&](cudaEvent_t handle) {
    const Event& event = events_.at(handle);
    if (!event.time || (event.flags & cudaEventDisableTiming) != 0)
      throw ApiError{.code = cudaErrorInvalidResourceHandle, .reason = "the event has no time"};
    queues_.await(event.ended);
    return *event.time;
  };
  return std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
}

void Streams::begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  Stream& origin = stream(handle);
  require(&origin != &legacy_, "the legacy stream cannot be captured",
          cudaErrorStreamCaptureUnsupported);
  require(!origin.point.capture, "the stream is being captured already", cudaErrorIllegalState);
  origin.point.capture = std::make_shared<Capture>(
      Capture{.id = ++capture_count_, .origin = &origin, .mode = mode, .graph = graphs_.add({})});
}

cudaGraph_t Streams::end_capture(cudaStream_t handle) {
  const auto [capture, last_nodes] = stream(handle).point;
  require(capture != nullptr, "the stream is not being captured", cudaErrorIllegalState);
  if (capture->origin != &stream(handle))
    invalidate(*capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
  capture->has_ended = true;
  for (auto& [other_handle, other] : streams_) {
    if (other.point.capture == capture) other.point = {};
  }
  if (!capture->is_invalid && all_precede(graphs_.at(capture->graph), last_nodes))
    return capture->graph;
  graphs_.remove(capture->graph);
  require(!capture->is_invalid, cudaErrorStreamCaptureInvalidated);
  throw ApiError{.code = cudaErrorStreamCaptureUnjoined,
                 .reason = "the first stream has not waited for all the work of the others"};
}

cudaStreamCaptureStatus Streams::capture_status(cudaStream_t handle, unsigned long long* id,
                                                cudaGraph_t* graph) {
  const auto& capture = stream(handle).point.capture;
  if (!capture) return cudaStreamCaptureStatusNone;
  offer(id, capture->id);
  offer(graph, capture->graph);
  return capture->is_invalid ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
}

}  // namespace sim
