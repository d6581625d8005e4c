#include "sim/runtime/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace sim {
namespace {

// The error that a real GPU gives for a fault.
cudaError_t error_for(std::string_view rule) {
  if (rule == "assertion") return cudaErrorAssert;
  return rule == kUnsupportedRule ? cudaErrorNotSupported : cudaErrorLaunchFailure;
}

}  // namespace

// Never destroyed, since programs make API calls from their own static destructors.
Device& Device::instance() {
  static auto* const device = new Device;
  return *device;
}

cudaError_t& Device::last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t Device::call(const std::function<void(Device&)>& body) {
  Device& device = instance();
  const std::scoped_lock lock(device.mutex_);
  try {
    body(device);
    return cudaSuccess;
  } catch (const ApiError& error) {
    return device.fail(error.code, error.reason);
  } catch (const Fault& fault) {
    const Finding finding = fault.finding();
    device.reporter_.report(finding);
    return device.fail(error_for(finding.rule),
                       "the simulator cannot run this, as it has reported");
  } catch (const std::bad_alloc&) {
    device.reporter_.report(Unsupported("the host has too little memory").finding());
    return device.fail(cudaErrorMemoryAllocation, "");
  }
}

cudaError_t Device::fail(cudaError_t code, const std::string& reason) {
  log_.add(code, reason);
  return last_error() = code;
}

cudaError_t Device::work(const std::function<void(Device&)>& body) {
  return call([&](Device& device) {
    require(device.fault_ == cudaSuccess, device.fault_);
    body(device);
  });
}

Launch Device::prepare(Kernel& kernel, const LaunchShape& requested, void** arguments) {
  // Frames are larger here than ptxas makes them, since they hold every register and argument.
  constexpr std::uint64_t kFrameGrowth = 16;
  kernel.image().module().raise_recursion_bytes(
      kFrameGrowth * std::min<std::uint64_t>(limits_[cudaLimitStackSize], UINT32_MAX));
  const LaunchShape shape = kernel.checked(requested);
  const Program& program = kernel.program();
  require(arguments != nullptr || program.parameters.empty(), "the kernel's arguments are missing");

  Launch launch{
      .program = &program,
      .memory = &memory_,
      .options = options(),
      .grid = shape.grid,
      .block = shape.block,
      .cluster = shape.cluster.value_or(Extents{1, 1, 1}),
      .dynamic_shared_bytes = static_cast<std::uint32_t>(shape.dynamic_shared_bytes),
      .parameters = std::vector<std::byte>(program.parameter_bytes),
      .print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }};
  for (const auto [offset, bytes] : program.parameters)
    std::memcpy(launch.parameters.data() + offset,
                &given(static_cast<const std::byte*>(*arguments++)), bytes);
  return launch;
}

void Device::launch(const void* handle, LaunchStyle style, const LaunchShape& shape,
                    void** arguments, cudaStream_t stream) {
  Kernel* kernel = nullptr;
  Launch launch;
  try {
    kernel = &registry_.kernel(handle);
    streams_.flags_of(stream);
    launch = prepare(*kernel, shape, arguments);
  } catch (const ApiError& error) {
    refused_launches_.add(kernel, style, error);
    throw;
  }
  refused_launches_.on_launch(*kernel);
  launch.is_dependent = shape.may_overlap_previous && streams_.ends_with_kernel(stream);
  streams_.enqueue_kernel(stream, [this, launch = std::move(launch),
                                   name = kernel->readable_name()] { run_kernel(launch, name); });
}

void Device::run_kernel(const Launch& launch, const std::string& name) {
  Outcome outcome = checker_.run(launch);
  for (Finding& finding : outcome.findings) {
    finding.message += fmt::format(", in kernel {}", name);
    reporter_.report(finding);
  }
  // After any other fault the program goes on, so that its later kernels are checked too.
  if (is_fatal(outcome.stopped_by)) fault_ = error_for(outcome.stopped_by);
}

}  // namespace sim
