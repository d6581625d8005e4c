#include "problem/device.hpp"

#include <string>

#include "problem/cuda_status.hpp"

namespace fmha::detail {
namespace {

constexpr const char* kFindGpu = "find a GPU (without one, use tcgen05-sim)";

}  // namespace

Status find_device(std::span<const NamedPointer> pointers, DeviceInfo& device) {
  if (const cudaError_t error = cudaGetDevice(&device.ordinal); error != cudaSuccess)
    return cuda_status(error, kFindGpu);
  const char* witness = nullptr;
  for (const auto& [name, pointer] : pointers) {
    if (pointer == nullptr) continue;
    cudaPointerAttributes memory{};
    if (const cudaError_t error = cudaPointerGetAttributes(&memory, pointer); error != cudaSuccess)
      return cuda_status(error, "inspect a pointer");
    if (memory.type == cudaMemoryTypeUnregistered)
      return {Status::Code::invalid_argument,
              std::string(name) + " is host memory but must be device memory"};
    if (memory.type != cudaMemoryTypeDevice) continue;
    if (witness != nullptr && memory.device != device.ordinal) {
      return {Status::Code::invalid_argument,
              std::string(name) + " is on device " + std::to_string(memory.device) + " but " +
                  witness + " is on device " + std::to_string(device.ordinal)};
    }
    witness = name;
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

Status check_capability(int capability) {
  if (capability == 90 || capability / 10 == 10) return {};
  return {Status::Code::unsupported,
          "the device is sm_" + std::to_string(capability) +
              " but must be a Hopper (sm_90) or a data-centre Blackwell (sm_100, sm_103)"};
}

Status DeviceScope::enter(const DeviceInfo& device) {
  int current = 0;
  cudaError_t error = cudaGetDevice(&current);
  if (error == cudaSuccess && current != device.ordinal) {
    previous_ = current;
    error = cudaSetDevice(device.ordinal);
  }
  return cuda_status(error, "switch to the tensors' device");
}

DeviceScope::~DeviceScope() {
  if (previous_) cudaSetDevice(*previous_);
}

}  // namespace fmha::detail
