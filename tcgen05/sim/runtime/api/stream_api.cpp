// Streams and events.

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::given;

extern "C" {

cudaError_t cudaDeviceSynchronize() {
  return Device::work([](Device& device) { device.streams().synchronize_all(); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return Device::call([&](Device& device) { given(stream) = device.streams().create(flags); });
}
cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, 0); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  sim::offer(least, 0);
  sim::offer(greatest, 0);
  return cudaSuccess;
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return Device::call([&](Device& device) { given(flags) = device.streams().flags_of(stream); });
}

// The device has a single priority, to which any other is clamped.
cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return Device::call([&](Device& device) {
    device.streams().flags_of(stream);
    given(priority) = 0;
  });
}

cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return Device::call([&](Device& device) { given(id) = device.streams().id_of(stream); });
}

cudaError_t cudaStreamGetDevice(cudaStream_t /*stream*/, int* ordinal) {
  return cudaGetDevice(ordinal);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Device::call([&](Device& device) { device.streams().destroy(stream); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Device::work([&](Device& device) { device.streams().synchronize(stream); });
}
cudaError_t cudaStreamQuery(cudaStream_t stream) { return cudaStreamSynchronize(stream); }

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return Device::work([&](Device& device) {
    device.streams().wait(stream, event, flags == cudaEventWaitExternal);
  });
}

// The function may tell another thread that it has run, in ways that the simulator cannot see. So
// it counts as a wait by the host.
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  return Device::work([&](Device& device) {
    sim::require(function != nullptr);
    const auto run = [=, &device](const sim::Task& task) {
      device.streams().queues().await(task);
      function(data);
    };
    device.streams().enqueue(stream, {.what = "a host function", .run = run});
  });
}
cudaError_t cudaLaunchHostFunc_v2(cudaStream_t stream, cudaHostFn_t function, void* data,
                                  unsigned /*how_to_wait*/) {
  return cudaLaunchHostFunc(stream, function, data);
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned flags) {
  return Device::work([&](Device& device) {
    sim::require(callback != nullptr && flags == 0);
    device.streams().synchronize(stream);  // Like a wait, it cannot be captured.
    callback(stream, cudaSuccess, data);
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Device::call([&](Device& device) { given(event) = device.streams().create_event(flags); });
}
cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Device::call([&](Device& device) { device.streams().destroy(event); });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return Device::work([&](Device& device) {
    device.streams().record(event, stream, flags == cudaEventRecordExternal);
  });
}
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, 0);
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Device::work([&](Device& device) { device.streams().synchronize(event); });
}
cudaError_t cudaEventQuery(cudaEvent_t event) { return cudaEventSynchronize(event); }

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Device::work([&](Device& device) {
    given(milliseconds) = device.streams().milliseconds_between(start, end);
  });
}

}  // extern "C"
