#include "sim/runtime/device.hpp"

#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace sim {
namespace {

constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr std::uint64_t kMaxThreads = 1024;

// The error that a real GPU gives for a fault.
cudaError_t error_for(std::string_view rule) {
  if (rule == "assertion") return cudaErrorAssert;
  return rule == kUnsupportedRule ? cudaErrorNotSupported : cudaErrorLaunchFailure;
}

Extents checked_cluster(const Registration& kernel, const Program& program,
                        const LaunchShape& shape) {
  const auto& required = program.entry->required_cluster;
  const Extents cluster = shape.cluster.value_or(required.value_or(Extents{1, 1, 1}));
  const auto require_that = [&](bool holds, const std::string& rule) {
    require(holds, fmt::format("the cluster is {}, but {}", cluster, rule),
            cudaErrorInvalidClusterSize);
  };
  if (required)
    require_that(cluster == *required, fmt::format("the kernel requires {}", *required));
  const auto most = static_cast<std::uint32_t>(kernel.max_cluster_size());
  require_that(std::ranges::max(cluster) <= most && volume(cluster) >= 1 && volume(cluster) <= most,
               fmt::format("must have 1 to {} CTAs", most));
  for (int axis = 0; axis < 3; ++axis)
    require_that(shape.grid[axis] % cluster[axis] == 0,
                 fmt::format("must divide the grid, {}", shape.grid));
  return cluster;
}

}  // namespace

std::string readable(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  constexpr std::size_t kMaxLength = 160;
  const std::string text = demangled ? demangled.get() : name;
  return text.size() <= kMaxLength ? text : text.substr(0, kMaxLength) + "...";
}

std::uint64_t max_threads(const Program& program) {
  const auto& bound = program.entry->required_threads ? program.entry->required_threads
                                                      : program.entry->max_threads;
  return bound ? std::min(volume(*bound), kMaxThreads) : kMaxThreads;
}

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

int Device::dynamic_shared_limit(Registration& kernel) {
  const auto static_bytes =
      static_cast<int>(program_of(kernel).static_shared_end - kReservedSharedBytes);
  return kernel.max_dynamic_shared_bytes.value_or(std::max(kDefaultSharedBytes - static_bytes, 0));
}

void Device::check_shape(Registration& kernel, const LaunchShape& shape) {
  const Program& program = program_of(kernel);
  require(
      std::ranges::min(shape.grid) > 0 && shape.grid[0] <= INT32_MAX && shape.grid[1] <= 65535 &&
          shape.grid[2] <= 65535,
      fmt::format("the grid is {}, but must be from 1 to [2147483647, 65535, 65535]", shape.grid));
  const Extents required = program.entry->required_threads.value_or(shape.block);
  require(required == shape.block,
          fmt::format("the block is {}, but the kernel requires {}", shape.block, required));
  require(std::ranges::max(shape.block) <= kMaxThreads && volume(shape.block) > 0 &&
              volume(shape.block) <= max_threads(program) && shape.block[2] <= 64,
          fmt::format("the block is {}, but must have 1 to {} threads, and 64 at most along z",
                      shape.block, max_threads(program)));
  require(
      std::cmp_less_equal(shape.dynamic_shared_bytes, dynamic_shared_limit(kernel)),
      fmt::format(
          "{} bytes of dynamic shared memory are more than the {} that the kernel is set to allow",
          shape.dynamic_shared_bytes, dynamic_shared_limit(kernel)));
}

void Device::launch(Registration& kernel, const LaunchShape& shape, void** arguments,
                    cudaStream_t stream) {
  check_shape(kernel, shape);
  const Program& program = program_of(kernel);
  require(arguments != nullptr || program.parameters.empty(), "the kernel's arguments are missing");

  Launch launch{
      .program = &program,
      .memory = &memory_,
      .options = options(),
      .grid = shape.grid,
      .block = shape.block,
      .cluster = checked_cluster(kernel, program, shape),
      .dynamic_shared_bytes = static_cast<std::uint32_t>(shape.dynamic_shared_bytes),
      .is_dependent = shape.may_overlap_previous && streams_.ends_with_kernel(stream),
      .parameters = std::vector<std::byte>(program.parameter_bytes),
      .print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }};
  for (const auto [offset, bytes] : program.parameters)
    std::memcpy(launch.parameters.data() + offset,
                &given(static_cast<const std::byte*>(*arguments++)), bytes);
  streams_.enqueue_kernel(
      stream, [this, launch = std::move(launch), name = kernel.name] { run_kernel(launch, name); });
}

void Device::run_kernel(const Launch& launch, const std::string& name) {
  Outcome outcome = checker_.run(launch);
  for (Finding& finding : outcome.findings) {
    finding.message += fmt::format(", in kernel {}", readable(name));
    reporter_.report(finding);
  }
  // After any other fault the program goes on, so that its later kernels are checked too.
  if (is_fatal(outcome.stopped_by)) fault_ = error_for(outcome.stopped_by);
}

}  // namespace sim
