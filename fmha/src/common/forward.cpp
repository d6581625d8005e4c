#include <string>
#include <utility>

#include "common/cuda_status.hpp"
#include "common/problem.hpp"
#include "common/validate.hpp"

namespace fmha {
namespace {

using detail::DeviceInfo;

cudaError_t query(DeviceInfo& device) {
  cudaError_t error = cudaGetDevice(&device.ordinal);
  for (const auto& [value, attribute] :
       {std::pair(&device.major, cudaDevAttrComputeCapabilityMajor),
        std::pair(&device.minor, cudaDevAttrComputeCapabilityMinor),
        std::pair(&device.sms, cudaDevAttrMultiProcessorCount)}) {
    if (error == cudaSuccess) error = cudaDeviceGetAttribute(value, attribute, device.ordinal);
  }
  return error;
}

Status check_device(const Arguments& arguments, const DeviceInfo& device) {
  if (device.major != 9 && device.major != 10) {
    return {Status::Code::unsupported,
            "the current device is sm_" + std::to_string(10 * device.major + device.minor) +
                " but must be a Hopper (sm_90) or a data-centre Blackwell (sm_100, sm_103)"};
  }
  if (device.major == 9 && arguments.p_storage != PStorage::automatic) {
    return {Status::Code::unsupported,
            "p_storage must be automatic on Hopper, whose kernel keeps P in registers"};
  }
  return {};
}

// A pointer that the device cannot reach would end the whole CUDA context.
Status check_pointers(const Arguments& arguments, int device) {
  const bool has_keys = !detail::is_empty(arguments.k.shape);
  const std::pair<const char*, const void*> pointers[] = {
      {"q.data", arguments.q.data},
      {"k.data", has_keys ? arguments.k.data : nullptr},
      {"v.data", has_keys ? arguments.v.data : nullptr},
      {"out.data", arguments.out.data},
      {"lse", arguments.lse},
      {"sinks", arguments.sinks}};
  for (const auto& [name, pointer] : pointers) {
    if (pointer == nullptr) continue;
    cudaPointerAttributes memory{};
    if (Status status =
            detail::cuda_status(cudaPointerGetAttributes(&memory, pointer), "inspect a pointer");
        !status.ok())
      return status;
    if (memory.type == cudaMemoryTypeUnregistered) {
      return {Status::Code::invalid_argument,
              std::string(name) + " is host memory but must be device memory"};
    }
    if (memory.type == cudaMemoryTypeDevice && memory.device != device) {
      return {Status::Code::invalid_argument,
              std::string(name) + " is on device " + std::to_string(memory.device) +
                  " but the current device is " + std::to_string(device)};
    }
  }
  return {};
}

}  // namespace

// Each CTA works out its own tiles and sees all of their keys, so CTAs have nothing to exchange.
std::size_t workspace_bytes(const Arguments& /*arguments*/) { return 0; }

Status forward(const Arguments& arguments, CUstream_st* stream) {
  if (Status status = detail::validate(arguments); !status.ok()) return status;
  DeviceInfo device;
  if (Status status =
          detail::cuda_status(query(device), "find a GPU (without one, use tcgen05-sim)");
      !status.ok())
    return status;
  if (Status status = check_device(arguments, device); !status.ok()) return status;
  if (detail::is_empty(arguments.q.shape)) return {};
  if (Status status = check_pointers(arguments, device.ordinal); !status.ok()) return status;

  const detail::Call call{.arguments = arguments,
                          .problem = detail::make_problem(arguments),
                          .device = device,
                          .stream = stream};
  if (arguments.k.shape.seq == 0) return detail::forward_without_keys(call);
  return device.major == 9 ? detail::forward_sm90(call) : detail::forward_sm100(call);
}

}  // namespace fmha
