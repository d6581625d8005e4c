// The driver API's streams, events and graphs.

#include "sim/runtime/api/driver.hpp"

using sim::forward;

extern "C" {

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  return forward(cudaStreamCreateWithFlags, stream, flags);
}
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return forward(cudaStreamCreateWithPriority, stream, flags, priority);
}
CUresult cuStreamDestroy(CUstream stream) { return forward(cudaStreamDestroy, stream); }
CUresult cuStreamSynchronize(CUstream stream) { return forward(cudaStreamSynchronize, stream); }
CUresult cuStreamQuery(CUstream stream) { return forward(cudaStreamQuery, stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return forward(cudaStreamWaitEvent, stream, event, flags);
}
CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return forward(cudaLaunchHostFunc, stream, function, data);
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return forward(cudaEventCreateWithFlags, event, flags);
}
CUresult cuEventDestroy(CUevent event) { return forward(cudaEventDestroy, event); }
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return forward(cudaEventRecord, event, stream);
}
CUresult cuEventSynchronize(CUevent event) { return forward(cudaEventSynchronize, event); }
CUresult cuEventQuery(CUevent event) { return forward(cudaEventQuery, event); }
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return forward(cudaEventElapsedTime, milliseconds, start, end);
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return forward(cudaStreamBeginCapture, stream, static_cast<cudaStreamCaptureMode>(mode));
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return forward(cudaStreamEndCapture, stream, graph);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return forward(cudaStreamIsCapturing, stream, reinterpret_cast<cudaStreamCaptureStatus*>(status));
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return forward(cudaGraphInstantiateWithFlags, executable, graph, flags);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return forward(cudaGraphLaunch, executable, stream);
}
CUresult cuGraphDestroy(CUgraph graph) { return forward(cudaGraphDestroy, graph); }
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return forward(cudaGraphExecDestroy, executable);
}

}  // extern "C"
