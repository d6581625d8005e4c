#include "problem/device.hpp"

#include <cuda.h>

#include <string>

#include "problem/cuda_status.hpp"

namespace fmha::detail {
namespace {

constexpr const char* kFindGpu = "find a GPU (without one, use tcgen05-sim)";

// The driver's functions come through the runtime, so that a program links without libcuda.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  return reinterpret_cast<Function*>(function);
}

struct Driver {
  decltype(&cuCtxGetCurrent) get_current =
      driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent");
  decltype(&cuCtxPushCurrent) push =
      driver_function<decltype(cuCtxPushCurrent)>("cuCtxPushCurrent");
  decltype(&cuCtxPopCurrent) pop = driver_function<decltype(cuCtxPopCurrent)>("cuCtxPopCurrent");
  decltype(&cuDeviceGet) get_device = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  decltype(&cuDevicePrimaryCtxRetain) retain =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  decltype(&cuDevicePrimaryCtxRelease) release =
      driver_function<decltype(cuDevicePrimaryCtxRelease)>("cuDevicePrimaryCtxRelease");
};

// Call it only once a device has been found, which shows that there is a driver.
const Driver& driver() {
  static const Driver functions;
  return functions;
}

}  // namespace

Status find_device(std::span<const NamedPointer> pointers, DeviceInfo& device) {
  if (const cudaError_t error = cudaGetDevice(&device.ordinal); error != cudaSuccess)
    return cuda_status(error, kFindGpu);
  const char* first_on_device = nullptr;
  for (const auto& [name, pointer] : pointers) {
    if (pointer == nullptr) continue;
    cudaPointerAttributes memory{};
    if (const cudaError_t error = cudaPointerGetAttributes(&memory, pointer); error != cudaSuccess)
      return cuda_status(error, "inspect a pointer");
    if (memory.type == cudaMemoryTypeUnregistered)
      return {Status::Code::invalid_argument,
              std::string(name) + " is host memory but must be device memory"};
    if (memory.type != cudaMemoryTypeDevice) continue;
    if (first_on_device != nullptr && memory.device != device.ordinal) {
      return {Status::Code::invalid_argument,
              std::string(name) + " is on device " + std::to_string(memory.device) + " but " +
                  first_on_device + " is on device " + std::to_string(device.ordinal)};
    }
    first_on_device = name;
    device.ordinal = memory.device;
  }

  int major = 0;
  int minor = 0;
  cudaError_t error =
      cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.ordinal);
  if (error == cudaSuccess)
    error = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device.ordinal);
  if (error == cudaSuccess)
    error = cudaDeviceGetAttribute(&device.sms, cudaDevAttrMultiProcessorCount, device.ordinal);
  device.capability = 10 * major + minor;
  return error == cudaSuccess ? check_capability(device.capability) : cuda_status(error, kFindGpu);
}

// sm_107 would load the sm_100f code, but its larger TMEM need not give a CTA the columns from 0
// on, as the kernels assume.
Status check_capability(int capability) {
  if (capability == 90 || capability == 100 || capability == 103) return {};
  if (capability == 110) {
#ifdef FMHA_HAS_SM110
    return {};
#else
    return {Status::Code::unsupported,
            "the device is sm_110, for which the SDK must be built with -DTCGEN05_FMHA_SM110=ON"};
#endif
  }
  return {Status::Code::unsupported,
          "the device is sm_" + std::to_string(capability) +
              " but must be a Hopper (sm_90) or a data-centre Blackwell (sm_100, sm_103)"};
}

Status ContextScope::enter(const DeviceInfo& device) {
  // A thread that has not used CUDA yet has no context, though cudaGetDevice() says device 0.
  CUcontext context = nullptr;
  if (int current = 0; driver().get_current(&context) == CUDA_SUCCESS && context != nullptr &&
                       cudaGetDevice(&current) == cudaSuccess && current == device.ordinal)
    return {};

  CUdevice handle = 0;
  CUresult result = driver().get_device(&handle, device.ordinal);
  if (result == CUDA_SUCCESS) result = driver().retain(&context, handle);
  if (result == CUDA_SUCCESS) {
    result = driver().push(context);
    if (result == CUDA_SUCCESS) {
      entered_ = handle;
      return {};
    }
    driver().release(handle);
  }
  return {Status::Code::cuda_error,
          "cannot switch to the tensors' device: driver error " + std::to_string(result)};
}

ContextScope::~ContextScope() {
  if (!entered_) return;
  CUcontext context = nullptr;
  driver().pop(&context);
  driver().release(*entered_);
}

}  // namespace fmha::detail
