// Graphs, as stream capture makes them.

#include <utility>

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::given;

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Device::work([&](Device& device) { device.streams().begin_capture(stream, mode); });
}

// The name that `--default-stream per-thread` makes programs call. For every other function, that
// name is an alias.
cudaError_t cudaStreamBeginCapture_ptsz(cudaStream_t stream, cudaStreamCaptureMode mode) {
  sim::Streams::use_per_thread_default();
  return cudaStreamBeginCapture(stream, mode);
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Device::call([&](Device& device) {
    given(graph) = nullptr;
    *graph = device.graphs().add(device.streams().end_capture(stream));
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* count) {
  return Device::call([&](Device& device) {
    given(status) = device.streams().capture_status(stream, id);
    if (*status == cudaStreamCaptureStatusActive &&
        (graph != nullptr || dependencies != nullptr || edges != nullptr || count != nullptr))
      throw sim::Unsupported("the nodes of a graph that is being captured are not modelled");
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(stream, status);
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return Device::call(
      [&](Device&) { std::swap(given(mode), sim::Streams::thread_capture_mode()); });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, size_t* count) {
  return Device::call([&](Device& device) {
    if (nodes != nullptr) throw sim::Unsupported("a graph's nodes can be counted, but not listed");
    given(count) = device.graphs().at(graph).size();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Device::work([&](Device& device) {
    if ((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0)
      throw sim::Unsupported("launching a graph from the device is not modelled");
    given(executable) = device.executables().add(device.graphs().at(graph));
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return cudaGraphInstantiateWithFlags(executable, graph, flags);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  return Device::work([&](Device& device) { device.executables().at(executable); });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return Device::work([&](Device& device) {
    device.streams().enqueue(stream, [&device, graph = device.executables().at(executable)] {
      for (const sim::Work& work : graph) {
        if (!device.has_failed()) work();
      }
    });
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Device::call([&](Device& device) { device.graphs().remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Device::call([&](Device& device) { device.executables().remove(executable); });
}

}  // extern "C"
