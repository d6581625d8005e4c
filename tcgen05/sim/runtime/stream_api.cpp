// Streams and events. All work is done by the time it is enqueued, so they order nothing.

#include <chrono>

#include "sim/runtime/device.hpp"
#include "sim/runtime/export.hpp"

struct CUstream_st {};

struct CUevent_st {
  std::optional<std::chrono::steady_clock::time_point> recorded;
};

extern "C" {

cudaError_t cudaDeviceSynchronize() {
  return sim::Device::work([](sim::Device&) {});
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return cudaStreamCreate(stream);
}
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamQuery(cudaStream_t /*stream*/) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t /*stream*/, cudaEvent_t /*event*/,
                                unsigned /*flags*/) {
  return cudaDeviceSynchronize();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return cudaEventCreate(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t /*stream*/) {
  return sim::Device::work([&](sim::Device&) {
    sim::require(event != nullptr, cudaErrorInvalidResourceHandle);
    event->recorded = std::chrono::steady_clock::now();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return cudaDeviceSynchronize(); }
cudaError_t cudaEventQuery(cudaEvent_t /*event*/) { return cudaDeviceSynchronize(); }

// The time that the simulator took, which says nothing about a GPU.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return sim::Device::work([&](sim::Device&) {
    if (start == nullptr || end == nullptr || !start->recorded || !end->recorded)
      throw sim::ApiError{cudaErrorInvalidResourceHandle};
    *milliseconds =
        std::chrono::duration<float, std::milli>(*end->recorded - *start->recorded).count();
  });
}

SIM_PER_THREAD_ALIAS(cudaStreamSynchronize, _ptsz)
SIM_PER_THREAD_ALIAS(cudaStreamQuery, _ptsz)
SIM_PER_THREAD_ALIAS(cudaStreamWaitEvent, _ptsz)
SIM_PER_THREAD_ALIAS(cudaStreamIsCapturing, _ptsz)
SIM_PER_THREAD_ALIAS(cudaEventRecord, _ptsz)

}  // extern "C"
