#include "sim/runtime/error_text.hpp"

#include <algorithm>
#include <iterator>

namespace sim {
namespace {

#define SIM_ERROR(name, driver_name, description) \
  ErrorText { cudaError##name, "cudaError" #name, "CUDA_ERROR_" #driver_name, description }

constexpr ErrorText kTexts[] = {
    {cudaSuccess, "cudaSuccess", "CUDA_SUCCESS", "no error"},
    SIM_ERROR(InvalidValue, INVALID_VALUE, "invalid argument"),
    SIM_ERROR(MemoryAllocation, OUT_OF_MEMORY, "out of memory"),
    SIM_ERROR(InvalidPitchValue, INVALID_VALUE, "invalid pitch"),
    SIM_ERROR(InvalidMemcpyDirection, INVALID_VALUE, "invalid direction of a copy"),
    SIM_ERROR(InvalidSymbol, NOT_FOUND, "invalid device symbol"),
    SIM_ERROR(SymbolNotFound, NOT_FOUND, "named symbol not found"),
    SIM_ERROR(FileNotFound, FILE_NOT_FOUND, "file not found"),
    SIM_ERROR(MissingConfiguration, INVALID_VALUE, "a launch has no configuration"),
    SIM_ERROR(InvalidDeviceFunction, INVALID_HANDLE, "invalid device function"),
    SIM_ERROR(InvalidDevice, INVALID_DEVICE, "invalid device ordinal"),
    SIM_ERROR(DeviceUninitialized, INVALID_CONTEXT, "invalid context"),
    SIM_ERROR(InvalidResourceHandle, INVALID_HANDLE, "invalid resource handle"),
    SIM_ERROR(InvalidClusterSize, INVALID_CLUSTER_SIZE, "invalid cluster size"),
    SIM_ERROR(UnsupportedLimit, UNSUPPORTED_LIMIT, "the device has no such limit"),
    SIM_ERROR(HostMemoryAlreadyRegistered, HOST_MEMORY_ALREADY_REGISTERED,
              "the memory is already registered"),
    SIM_ERROR(HostMemoryNotRegistered, HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    SIM_ERROR(IllegalState, ILLEGAL_STATE, "the resource is in the wrong state"),
    SIM_ERROR(StreamCaptureUnsupported, STREAM_CAPTURE_UNSUPPORTED, "a capture forbids the call"),
    SIM_ERROR(StreamCaptureInvalidated, STREAM_CAPTURE_INVALIDATED,
              "an error has invalidated the capture"),
    SIM_ERROR(StreamCaptureMerge, STREAM_CAPTURE_MERGE, "two captures would merge"),
    SIM_ERROR(StreamCaptureUnmatched, STREAM_CAPTURE_UNMATCHED,
              "the capture began in another stream"),
    SIM_ERROR(StreamCaptureUnjoined, STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    SIM_ERROR(StreamCaptureIsolation, STREAM_CAPTURE_ISOLATION,
              "a capture would wait for other work"),
    SIM_ERROR(StreamCaptureImplicit, STREAM_CAPTURE_IMPLICIT,
              "the legacy stream would wait for a capture"),
    SIM_ERROR(CapturedEvent, CAPTURED_EVENT, "the event was recorded in a capture"),
    SIM_ERROR(IllegalAddress, ILLEGAL_ADDRESS, "a kernel made an illegal memory access"),
    SIM_ERROR(MisalignedAddress, MISALIGNED_ADDRESS, "a kernel used a misaligned address"),
    SIM_ERROR(Assert, ASSERT, "a device-side assertion failed"),
    SIM_ERROR(LaunchOutOfResources, LAUNCH_OUT_OF_RESOURCES,
              "too many resources requested for launch"),
    SIM_ERROR(CooperativeLaunchTooLarge, COOPERATIVE_LAUNCH_TOO_LARGE,
              "too many blocks in cooperative launch"),
    SIM_ERROR(LaunchTimeout, LAUNCH_TIMEOUT, "a kernel hung"),
    SIM_ERROR(LaunchFailure, LAUNCH_FAILED, "a kernel failed"),
    SIM_ERROR(NotSupported, NOT_SUPPORTED, "the simulator does not support the operation"),
    SIM_ERROR(Unknown, UNKNOWN, "unknown error"),
};

#undef SIM_ERROR

}  // namespace

// The last entry stands for any other code.
const ErrorText& text_of(int code) {
  return *std::find_if(std::begin(kTexts), std::end(kTexts) - 1,
                       [&](const ErrorText& text) { return text.code == code; });
}

}  // namespace sim
