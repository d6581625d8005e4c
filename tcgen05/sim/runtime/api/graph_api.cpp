// Graphs, as stream capture makes them.

#include <utility>

#include "sim/runtime/device.hpp"

using sim::Device;
using sim::given;

extern "C" {

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return Device::work([&](Device& device) { device.streams().begin_capture(stream, mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return Device::call([&](Device& device) {
    given(graph) = nullptr;
    *graph = device.streams().end_capture(stream);
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
                                     const cudaGraphEdgeData** edges, size_t* count) {
  return Device::call([&](Device& device) {
    given(status) = device.streams().capture_status(stream, id, graph);
    if (*status == cudaStreamCaptureStatusActive &&
        (dependencies != nullptr || edges != nullptr || count != nullptr))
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
    given(count) = device.streams().graphs().at(graph).size();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long flags) {
  return Device::work([&](Device& device) {
    if ((flags & cudaGraphInstantiateFlagDeviceLaunch) != 0)
      throw sim::Unsupported("launching a graph from the device is not modelled");
    given(executable) = device.executables().add(std::make_shared<sim::ExecutableGraph>(
        device.streams().graphs().at(graph), device.streams().queues()));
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
    const auto run = [&device, graph = device.executables().at(executable)](sim::Task& task) {
      graph->run(task, [&] { return !device.has_failed(); });
    };
    device.streams().enqueue(stream, {.what = "a graph", .run = run});
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return Device::call([&](Device& device) { device.streams().graphs().remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return Device::call([&](Device& device) { device.executables().remove(executable); });
}

}  // extern "C"
