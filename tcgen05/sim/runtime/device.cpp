#include "sim/runtime/device.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdio>
#include <cstring>

#include "sim/check/checks.hpp"
#include "sim/ptx/fatbin.hpp"
#include "sim/ptx/parser.hpp"
#include "sim/runtime/refusal.hpp"

namespace sim {
namespace {

constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr std::uint64_t kMaxThreads = 1024;

std::string readable(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  constexpr std::size_t kMaxLength = 160;
  const std::string text = demangled ? demangled.get() : name;
  return text.size() <= kMaxLength ? text : text.substr(0, kMaxLength) + "...";
}

// The error that a real GPU gives for a fault.
cudaError_t error_for(const std::string& rule) {
  if (rule.ends_with("out-of-bounds")) return cudaErrorIllegalAddress;
  if (rule == "misaligned-address") return cudaErrorMisalignedAddress;
  if (rule == "assertion") return cudaErrorAssert;
  if (rule == "hang") return cudaErrorLaunchTimeout;
  return rule == kUnsupportedRule ? cudaErrorNotSupported : cudaErrorLaunchFailure;
}

Extents checked_cluster(const Registration& kernel, const Program& program,
                        const LaunchShape& shape) {
  const auto& required = program.entry->required_cluster;
  const Extents cluster = shape.cluster.value_or(required.value_or(Extents{1, 1, 1}));
  require(!required || cluster == *required, cudaErrorInvalidClusterSize);
  require(volume(cluster) >= 1 && volume(cluster) <= (kernel.allows_large_clusters ? 16 : 8),
          cudaErrorInvalidClusterSize);
  for (int axis = 0; axis < 3; ++axis)
    require(shape.grid[axis] % cluster[axis] == 0, cudaErrorInvalidClusterSize);
  return cluster;
}

}  // namespace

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
    return last_error() = error.code;
  } catch (const Fault& fault) {
    const Finding finding = fault.finding();
    device.reporter_.report(finding);
    return last_error() = error_for(finding.rule);
  }
}

cudaError_t Device::work(const std::function<void(Device&)>& body) {
  return call([&](Device& device) {
    require(device.fault_ == cudaSuccess, device.fault_);
    body(device);
  });
}

void refuse_call(std::string_view function) {
  Device::call([&](Device&) {
    throw Unsupported(
        fmt::format("the program calls {}, which the simulator does not provide", function));
  });
  std::fflush(nullptr);
  std::_Exit(kExitUnsupported);
}

void Device::add(const void* host_address, Image& image, const char* name) {
  registrations_.insert_or_assign(host_address, Registration{.image = &image, .name = name});
}

Image& Device::load_image(const void* code) {
  if (ptx::is_fatbin(code)) {
    Image& image = add_image(code);
    module_of(image);
    return image;
  }
  auto module = std::make_unique<Module>(
      ptx::parse_module("<loaded PTX>", static_cast<const char*>(code)), memory_, options().arch);
  return images_.emplace_back(nullptr, std::move(module));
}

const void* Device::add_kernel(Image& image, const char* name) {
  const Program* program = module_of(image).kernel(name);
  if (program != nullptr)
    registrations_.try_emplace(program, Registration{.image = &image, .name = name});
  return program;
}

Registration& Device::find(const void* host_address, cudaError_t if_unknown) {
  const auto found = registrations_.find(host_address);
  require(found != registrations_.end(), if_unknown);
  return found->second;
}

Module& Device::module_of(Image& image) {
  if (!image.module) {
    std::string text = ptx::extract_ptx(ptx::fatbin_at(image.fatbin), options().arch);
    image.module = std::make_unique<Module>(
        ptx::parse_module("<PTX; compile with -lineinfo for source lines>", std::move(text)),
        memory_, options().arch);
  }
  return *image.module;
}

const Program& Device::program_of(Registration& kernel) {
  const Program* program = module_of(*kernel.image).kernel(kernel.name);
  if (program == nullptr)
    throw Unsupported(
        fmt::format("the PTX for this --arch has no kernel {}", readable(kernel.name)));
  return *program;
}

std::span<std::byte> Device::storage_of(Registration& variable) {
  const auto storage = module_of(*variable.image).variable(variable.name);
  if (!storage) throw ApiError{cudaErrorInvalidSymbol};
  return *storage;
}

int Device::dynamic_shared_limit(Registration& kernel) {
  const auto static_bytes =
      static_cast<int>(program_of(kernel).static_shared_end - kReservedSharedBytes);
  return kernel.max_dynamic_shared_bytes.value_or(std::max(kDefaultSharedBytes - static_bytes, 0));
}

void Device::launch(Registration& kernel, const LaunchShape& shape, void** arguments) {
  const Program& program = program_of(kernel);
  require(volume(shape.grid) > 0 && shape.grid[0] <= INT32_MAX && shape.grid[1] <= 65535 &&
          shape.grid[2] <= 65535);
  require(volume(shape.block) > 0 && volume(shape.block) <= max_threads(program) &&
          shape.block[2] <= 64);
  require(program.entry->required_threads.value_or(shape.block) == shape.block);
  require(std::cmp_less_equal(shape.dynamic_shared_bytes, dynamic_shared_limit(kernel)));
  require(arguments != nullptr || program.parameters.empty());

  Launch launch{
      .program = &program,
      .memory = &memory_,
      .options = options(),
      .grid = shape.grid,
      .block = shape.block,
      .cluster = checked_cluster(kernel, program, shape),
      .dynamic_shared_bytes = static_cast<std::uint32_t>(shape.dynamic_shared_bytes),
      .parameters = std::vector<std::byte>(program.parameter_bytes),
      .make_observers = make_checks,
      .print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); }};
  for (const auto [offset, bytes] : program.parameters)
    std::memcpy(launch.parameters.data() + offset, *arguments++, bytes);

  Outcome outcome = run(launch);
  for (Finding& finding : outcome.findings) {
    finding.message += fmt::format(", in kernel {}", readable(kernel.name));
    reporter_.report(finding);
  }
  if (!outcome.completed) fault_ = error_for(outcome.findings.back().rule);
}

}  // namespace sim
