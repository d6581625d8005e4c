#include "sim/runtime/streams.hpp"

#include <algorithm>

namespace sim {
namespace {

thread_local bool default_is_per_thread = false;
thread_local cudaStream_t per_thread_stream = nullptr;

}  // namespace

void Streams::use_per_thread_default() { default_is_per_thread = true; }

cudaStreamCaptureMode& Streams::thread_capture_mode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void Streams::spoil(Capture& capture, cudaError_t code, const char* reason) {
  capture.spoilt = true;
  throw ApiError{.code = code, .reason = reason};
}

cudaStream_t Streams::resolve(cudaStream_t handle) {
  if (handle == cudaStreamPerThread || (handle == nullptr && default_is_per_thread)) {
    if (per_thread_stream == nullptr) per_thread_stream = create(0);
    return per_thread_stream;
  }
  return handle == cudaStreamLegacy ? nullptr : handle;
}

Streams::Stream* Streams::if_captured(cudaStream_t handle) {
  if (cudaStream_t resolved = resolve(handle)) {
    Stream& stream = streams_.at(resolved);
    return stream.capture ? &stream : nullptr;
  }
  for (auto& [other, stream] : streams_) {
    if (stream.capture && (stream.flags & cudaStreamNonBlocking) == 0) {
      spoil(*stream.capture, cudaErrorStreamCaptureImplicit,
            "the legacy stream would wait for a stream that is being captured");
    }
  }
  return nullptr;
}

cudaStream_t Streams::create(unsigned flags) { return streams_.add({.flags = flags}); }
void Streams::destroy(cudaStream_t handle) { streams_.remove(handle); }

unsigned Streams::flags_of(cudaStream_t handle) {
  return resolve(handle) == nullptr ? 0 : streams_.at(resolve(handle)).flags;
}

void Streams::enqueue(cudaStream_t handle, Work work) {
  open_kernel_.reset();
  Stream* stream = if_captured(handle);
  if (stream == nullptr) {
    work();
    return;
  }
  require(!stream->capture->spoilt, cudaErrorStreamCaptureInvalidated);
  stream->capture->graph.push_back(std::move(work));
  stream->progress[resolve(handle)] = ++stream->capture->total[resolve(handle)];
}

void Streams::enqueue_kernel(cudaStream_t handle, Work work) {
  enqueue(handle, std::move(work));
  open_kernel_ = resolve(handle);
}

void Streams::synchronize(cudaStream_t handle) {
  open_kernel_.reset();
  if (const Stream* stream = if_captured(handle)) {
    spoil(*stream->capture, cudaErrorStreamCaptureUnsupported,
          "the host cannot wait for a stream that is being captured");
  }
}

void Streams::synchronize_all() {
  open_kernel_.reset();
  for (auto& [handle, stream] : streams_) synchronize(handle);
}

void Streams::require_no_strict_capture() {
  if (thread_capture_mode() == cudaStreamCaptureModeRelaxed) return;
  for (auto& [handle, stream] : streams_) {
    if (!stream.capture) continue;
    Capture& capture = *stream.capture;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != cudaStreamCaptureModeRelaxed
                             : capture.mode == cudaStreamCaptureModeGlobal &&
                                   thread_capture_mode() == cudaStreamCaptureModeGlobal;
    if (forbids)
      spoil(capture, cudaErrorStreamCaptureUnsupported, "only a relaxed capture allows this call");
  }
}

cudaEvent_t Streams::create_event(unsigned flags) { return events_.add({.flags = flags}); }

void Streams::record(cudaEvent_t event, cudaStream_t stream, bool external) {
  Event& recorded = events_.at(event);
  if (const Stream* captured = if_captured(stream); captured != nullptr && !external) {
    recorded = {
        .flags = recorded.flags, .capture = captured->capture, .progress = captured->progress};
    return;
  }
  enqueue(stream, [this, event] {
    events_.at(event) = {.flags = events_.at(event).flags,
                         .time = std::chrono::steady_clock::now()};
  });
}

void Streams::wait(cudaStream_t stream, cudaEvent_t event) {
  const Event& awaited = events_.at(event);
  const Stream* captured = if_captured(stream);
  if (!awaited.capture) {
    if (captured != nullptr && awaited.time) {
      spoil(*captured->capture, cudaErrorStreamCaptureIsolation,
            "a capture cannot wait for an event from outside it");
    }
    return;
  }
  require(!awaited.capture->ended, "the event's capture has ended");
  if (resolve(stream) == nullptr)
    spoil(*awaited.capture, cudaErrorStreamCaptureImplicit,
          "the legacy stream cannot join a capture");
  if (captured != nullptr && captured->capture != awaited.capture)
    spoil(*captured->capture, cudaErrorStreamCaptureMerge, "two captures cannot be merged");
  Stream& waiter = streams_.at(resolve(stream));
  waiter.capture = awaited.capture;
  for (const auto& [handle, count] : awaited.progress)
    waiter.progress[handle] = std::max(waiter.progress[handle], count);
}

void Streams::synchronize(cudaEvent_t handle) {
  if (const auto& capture = events_.at(handle).capture; capture && !capture->ended)
    spoil(*capture, cudaErrorCapturedEvent, "the event was last recorded in a capture");
}

// The time that the simulator took, which says nothing about a GPU.
float Streams::milliseconds_between(cudaEvent_t start, cudaEvent_t end) {
  const auto time_of = [&](cudaEvent_t handle) {
    const Event& event = events_.at(handle);
    if (!event.time || (event.flags & cudaEventDisableTiming) != 0)
      throw ApiError{.code = cudaErrorInvalidResourceHandle, .reason = "the event has no time"};
    return *event.time;
  };
  return std::chrono::duration<float, std::milli>(time_of(end) - time_of(start)).count();
}

void Streams::begin_capture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  handle = resolve(handle);
  require(handle != nullptr, "the legacy stream cannot be captured",
          cudaErrorStreamCaptureUnsupported);
  Stream& stream = streams_.at(handle);
  require(!stream.capture, "the stream is being captured already", cudaErrorIllegalState);
  stream.capture =
      std::make_shared<Capture>(Capture{.id = ++captures_, .origin = handle, .mode = mode});
}

Graph Streams::end_capture(cudaStream_t handle) {
  const Stream* origin = resolve(handle) == nullptr ? nullptr : if_captured(handle);
  if (origin == nullptr)
    throw ApiError{.code = cudaErrorIllegalState, .reason = "the stream is not being captured"};
  const std::shared_ptr<Capture> capture = origin->capture;
  if (capture->origin != resolve(handle))
    spoil(*capture, cudaErrorStreamCaptureUnmatched, "the capture began in another stream");
  const bool joined = origin->progress == capture->total;
  capture->ended = true;
  for (auto& [other, stream] : streams_) {
    if (stream.capture == capture) stream = {.flags = stream.flags};
  }
  require(!capture->spoilt, cudaErrorStreamCaptureInvalidated);
  require(joined, "the first stream has not waited for all the work of the others",
          cudaErrorStreamCaptureUnjoined);
  return std::move(capture->graph);
}

cudaStreamCaptureStatus Streams::capture_status(cudaStream_t handle, unsigned long long* id) {
  const Stream* stream = resolve(handle) == nullptr ? nullptr : if_captured(handle);
  if (stream == nullptr) return cudaStreamCaptureStatusNone;
  offer(id, stream->capture->id);
  return stream->capture->spoilt ? cudaStreamCaptureStatusInvalidated
                                 : cudaStreamCaptureStatusActive;
}

}  // namespace sim
