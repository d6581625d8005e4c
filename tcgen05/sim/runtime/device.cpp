#include "sim/runtime/device.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/runtime/host_guard.hpp"
#include "sim/runtime/profiler.hpp"
#include "sim/runtime/properties.hpp"

namespace sim {
namespace {

// The error that a real GPU gives for a fault.
cudaError_t error_for(std::string_view rule) {
  if (rule == "assertion") return cudaErrorAssert;
  return rule == kUnsupportedRule ? cudaErrorNotSupported : cudaErrorLaunchFailure;
}

// The bytes of these rows that kernels can reach too, sorted and disjoint.
std::vector<ByteRun> runs_of(std::span<const Rows> all, const GlobalMemory& memory) {
  std::vector<ByteRun> runs;
  for (const Rows& rows : all) {
    const auto start = reinterpret_cast<std::uint64_t>(rows.start);
    if (rows.empty() || memory.find(start, rows.span()) == nullptr) continue;
    if (rows.pitch <= rows.width) {
      runs.push_back({.begin = start, .end = start + rows.span()});
      continue;
    }
    for (std::uint64_t row = start; row < start + rows.span(); row += rows.pitch)
      runs.push_back({.begin = row, .end = row + rows.width});
  }
  std::ranges::sort(runs, {}, &ByteRun::begin);
  std::vector<ByteRun> merged;
  for (const ByteRun& run : runs) {
    if (merged.empty() || merged.back().end < run.begin) merged.push_back(run);
    merged.back().end = std::max(merged.back().end, run.end);
  }
  return merged;
}

std::vector<IncompleteMemory::Bytes> bytes_of(std::span<const Rows> all,
                                              const GlobalMemory& memory) {
  std::vector<IncompleteMemory::Bytes> bytes;
  for (const auto [begin, end] : runs_of(all, memory)) bytes.emplace_back(begin, end);
  return bytes;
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
  if (device.calls_in_progress_++ == 0) host_guard::release();
  cudaError_t result = cudaSuccess;
  try {
    body(device);
  } catch (const ApiError& error) {
    result = device.fail(error.code, error.reason);
  } catch (const Fault& fault) {
    device.reporter_.report(fault.finding());
    result =
        device.fail(error_for(fault.rule()), "the simulator cannot run this, as it has reported");
  } catch (const std::bad_alloc&) {
    device.reporter_.report(Unsupported("the host has too little memory").finding());
    result = device.fail(cudaErrorMemoryAllocation, "");
  }
  if (--device.calls_in_progress_ == 0) device.guard_host_memory();
  return result;
}

void Device::guard_host_memory() {
  stream_races_.retire(streams_.queues().awaited());
  host_guard::protect(stream_races_.busy_runs(), memory_, on_host_access);
}

bool Device::on_host_access(std::uint64_t address, bool writes) {
  Device& device = instance();
  const std::scoped_lock lock(device.mutex_);
  const auto finding = device.stream_races_.check_host(address, writes);
  if (finding) device.reporter_.report(*finding);
  return finding.has_value();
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
      .max_resident_clusters = [&kernel, shape] { return kernel.resident_clusters(shape); },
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
  auto run = [this, kernel, launch = std::move(launch), is_cooperative = shape.is_cooperative](
                 const Task& task) { run_kernel(*kernel, launch, is_cooperative, task); };
  streams_.enqueue(stream, {.what = "kernel " + kernel->readable_name(),
                            .run = std::move(run),
                            .kind = shape.may_overlap_previous ? Work::Kind::dependent_kernel
                                                               : Work::Kind::kernel});
}

void Device::run_kernel(Kernel& kernel, Launch launch, bool is_cooperative, const Task& task) {
  launch.id = ++launches_;
  launch.stream = task.queue;
  launch.is_dependent = task.is_dependent;
  constexpr std::uint64_t kWorkspaceBytes = 256;
  std::byte* workspace = nullptr;
  if (is_cooperative) {
    workspace = memory_.allocate(kWorkspaceBytes, GlobalMemory::Kind::variable);
    if (workspace == nullptr) throw std::bad_alloc();
    memory_.clear(workspace, kWorkspaceBytes);
    launch.grid_workspace = reinterpret_cast<std::uint64_t>(workspace);
  }
  if (!profiler_) profiler_ = std::make_shared<Profiler>(session_, reporter_);
  const auto recording = profiler_->prepare(kernel, launch);
  CheckedOutcome outcome = checker_.run(launch);
  if (recording && outcome.stopped_by.empty()) profiler_->finish(kernel, launch, *recording);
  for (Finding& finding : outcome.findings) {
    finding.message += ", in " + task.what;
    reporter_.report(finding);
  }
  if (outcome.footprint) check_order(task, *outcome.footprint);
  memory_.release(workspace);
  // After any other fault the program goes on, so that its later kernels are checked too.
  if (is_fatal(outcome.stopped_by)) fault_ = error_for(outcome.stopped_by);
}

void Device::check_order(const Task& task, const Footprint& footprint) {
  for (const Finding& finding : stream_races_.add(task, footprint)) reporter_.report(finding);
  if (stream_races_.signals_host(footprint)) streams_.queues().await(task);
}

void Device::note_transfer(const Task& task, std::span<const Rows> reads,
                           std::span<const Rows> writes, bool wrote_zeroes) {
  if (profiler_ && session_.profile.samples)
    profiler_->incomplete_memory().note_transfer(bytes_of(reads, memory_),
                                                 bytes_of(writes, memory_), memory_);
  if (!options().checks) return;
  Footprint footprint;
  if (auto runs = runs_of(reads, memory_); !runs.empty())
    footprint.uses.push_back({.party = {}, .runs = std::move(runs)});
  if (auto runs = runs_of(writes, memory_); !runs.empty()) {
    for (const auto [begin, end] : runs) {
      wrote_zeroes ? checker_.note_zeroes(GlobalMemory::storage(begin), end - begin)
                   : checker_.note_write(GlobalMemory::storage(begin), end - begin);
    }
    footprint.uses.push_back({.party = {}, .writes = true, .runs = std::move(runs)});
  }
  check_order(task, footprint);
}

void* Device::allocate(std::size_t bytes, GlobalMemory::Kind kind) {
  const bool is_device = kind == GlobalMemory::Kind::device;
  if (is_device && bytes > properties_of(options()).totalGlobalMem - memory_.device_bytes())
    return nullptr;
  std::byte* start = memory_.allocate(bytes, kind);
  if (profiler_ && start != nullptr) profiler_->incomplete_memory().note_allocation(start, bytes);
  if (is_device && start != nullptr) checker_.note_allocation(start, bytes);
  return start;
}

}  // namespace sim
