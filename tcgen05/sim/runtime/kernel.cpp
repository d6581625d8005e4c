#include "sim/runtime/kernel.hpp"

#include <cuda_occupancy.h>
#include <cxxabi.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/ptx/target.hpp"
#include "sim/runtime/api_error.hpp"
#include "sim/runtime/assembler.hpp"
#include "sim/runtime/properties.hpp"

namespace sim {
namespace {

constexpr int kDefaultSharedBytes = 48 * 1024;
constexpr std::uint64_t kMaxThreads = 1024;
constexpr int kMaxRegisters = 255;

// Each of an SM's four schedulers has a quarter of its 64K registers, and gives them to warps in
// steps of 8 for each lane.
constexpr int kSchedulers = 4;
constexpr int kRegistersPerLane = 65536 / kSchedulers / kWarpLanes;
constexpr int kRegisterStep = 8;

std::uint64_t threads_that_fit(int registers) {
  return kRegistersPerLane / round_up(std::max(registers, 1), kRegisterStep) * kSchedulers *
         kWarpLanes;
}

int registers_that_fit(std::uint64_t threads) {
  constexpr std::uint64_t kOneWarpEach = std::uint64_t{kSchedulers} * kWarpLanes;
  const auto warps =
      static_cast<int>(round_up(std::max(threads, 1UL), kOneWarpEach) / kOneWarpEach);
  return kRegistersPerLane / warps / kRegisterStep * kRegisterStep;
}

const std::optional<Extents>& thread_bound(const ptx::Function& entry) {
  return entry.required_threads ? entry.required_threads : entry.max_threads;
}

// The most registers that ptxas may give a kernel.
int register_bound(const ptx::Function& entry) {
  int most =
      std::min<int>(kMaxRegisters, static_cast<int>(entry.max_registers.value_or(kMaxRegisters)));
  if (const auto& threads = thread_bound(entry); threads && !entry.max_registers)
    most = std::min(most, registers_that_fit(volume(*threads)));
  return most;
}

}  // namespace

std::string Kernel::readable_name() const {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      name_.starts_with("_Z") ? abi::__cxa_demangle(name_.c_str(), nullptr, nullptr, nullptr)
                              : nullptr,
      std::free);
  // The CuTe DSL appends all of a kernel's arguments to its name.
  const std::size_t most = demangled ? 160 : 64;
  const std::string text = demangled ? demangled.get() : name_;
  return text.size() <= most ? text : text.substr(0, most) + "...";
}

const Program& Kernel::program() {
  if (program_ != nullptr) return *program_;
  program_ = image_.module().kernel(name_);
  if (program_ == nullptr)
    throw Unsupported(fmt::format("the PTX for this --arch has no kernel {}", readable_name()));
  check_cta_groups();
  return *program_;
}

// ptxas refuses this too, but it may be absent, and it does not name the source lines.
void Kernel::check_cta_groups() {
  const auto first_with = [&](std::string_view group) {
    return std::ranges::find_if(program_->ops, [&](const Op& op) {
      return op.mnemonic.starts_with("tcgen05.") && op.mnemonic.find(group) != std::string::npos;
    });
  };
  const auto single = first_with(".cta_group::1");
  const auto paired = first_with(".cta_group::2");
  if (single == program_->ops.end() || paired == program_->ops.end()) return;
  const auto party = [&](const Op& op) {
    return Party{.description = std::string(op.mnemonic), .stack = program_->inline_stack(op)};
  };
  reporter_.report({.rule = "invalid-ptx",
                    .message = fmt::format(
                        "cta_group::1 and cta_group::2 are both used, which no GPU allows, in "
                        "kernel {}",
                        readable_name()),
                    .parties = {party(*single), party(*paired)},
                    .fix = "give all of a kernel's tcgen05 instructions the same .cta_group"});
  has_sought_registers_ = true;  // ptxas would only say the same.
}

std::optional<int> Kernel::registers() {
  const ptx::Module& syntax = *program().module;
  if (std::exchange(has_sought_registers_, true)) return registers_;
  if (const auto& cubin = image_.cubin()) return registers_ = cubin->registers(name_);
  const Assembly assembly = assemble(syntax, name_, options_.arch);
  if (assembly.cubin) registers_ = assembly.cubin->registers(name_);
  if (assembly.errors.empty()) return registers_;
  // PTX in a file may be a sketch for the simulator alone, which takes more forms than ptxas does.
  reporter_.report(
      {.rule = "invalid-ptx",
       .severity = image_.origin() == Image::Origin::file ? Severity::warning : Severity::error,
       .message = fmt::format("a GPU cannot load kernel {}, since ptxas refuses its PTX: {}",
                              readable_name(), assembly.errors),
       .fix = "mend those lines; --ptx-folder saves the PTX of a program"});
  return registers_;
}

int Kernel::registers_or_bound() { return registers().value_or(register_bound(*program().entry)); }

std::uint64_t Kernel::declared_max_threads() {
  const auto& bound = thread_bound(*program().entry);
  return bound ? std::min(volume(*bound), kMaxThreads) : kMaxThreads;
}

int Kernel::dynamic_shared_limit() {
  const auto static_bytes = static_cast<int>(program().static_shared_end - kReservedSharedBytes);
  return max_dynamic_shared_bytes_.value_or(std::max(kDefaultSharedBytes - static_bytes, 0));
}

cudaFuncAttributes Kernel::attributes() {
  const Program& code = program();
  cudaFuncAttributes all{};
  all.sharedSizeBytes = code.static_shared_end - kReservedSharedBytes;
  all.localSizeBytes = code.local_bytes;
  all.numRegs = registers_or_bound();
  all.maxThreadsPerBlock =
      static_cast<int>(std::min(declared_max_threads(), threads_that_fit(all.numRegs)));
  all.maxDynamicSharedSizeBytes = dynamic_shared_limit();
  all.preferredShmemCarveout = shared_carveout_;
  all.ptxVersion = ptx::Target::named(code.module->target).value_or(ptx::Target{}).version;
  all.binaryVersion = options_.arch;
  all.nonPortableClusterSizeAllowed = allows_large_clusters_ ? 1 : 0;
  if (const auto& cluster = code.entry->required_cluster) {
    all.requiredClusterWidth = static_cast<int>((*cluster)[0]);
    all.requiredClusterHeight = static_cast<int>((*cluster)[1]);
    all.requiredClusterDepth = static_cast<int>((*cluster)[2]);
  }
  return all;
}

void Kernel::set_attribute(cudaFuncAttribute attribute, int value) {
  switch (attribute) {
    case cudaFuncAttributeMaxDynamicSharedMemorySize: {
      const auto room = kReservedSharedBytes + kMaxSharedBytes - program().static_shared_end;
      require(value >= 0 && std::cmp_less_equal(value, room),
              fmt::format("the kernel has room for {} bytes of dynamic shared memory", room));
      max_dynamic_shared_bytes_ = value;
      break;
    }
    case cudaFuncAttributePreferredSharedMemoryCarveout:
      require(value >= cudaSharedmemCarveoutDefault && value <= cudaSharedmemCarveoutMaxShared);
      shared_carveout_ = value;
      break;
    case cudaFuncAttributeNonPortableClusterSizeAllowed: allows_large_clusters_ = value != 0; break;
    case cudaFuncAttributeClusterSchedulingPolicyPreference: break;
    default:
      require(attribute < cudaFuncAttributeMax);
      throw Unsupported(fmt::format("function attribute {} is not modelled", +attribute));
  }
}

int Kernel::ctas_per_sm(std::uint64_t threads, std::size_t dynamic_shared_bytes) {
  const cudaFuncAttributes own = attributes();
  // The driver ignores the launch bounds here, and the CuTe DSL relies on that.
  if (std::cmp_greater(dynamic_shared_bytes, own.maxDynamicSharedSizeBytes)) return 0;
  const cudaOccDeviceProp gpu(properties_of(options_));
  const cudaOccFuncAttributes kernel(own);
  cudaOccDeviceState state;
  state.carveoutConfig = shared_carveout_;
  cudaOccResult result{};
  require(cudaOccMaxActiveBlocksPerMultiprocessor(&result, &gpu, &kernel, &state,
                                                  static_cast<int>(threads),
                                                  dynamic_shared_bytes) == CUDA_OCC_SUCCESS);
  return result.activeBlocksPerMultiprocessor;
}

std::uint64_t Kernel::resident_clusters(const LaunchShape& shape) {
  const std::uint64_t size = volume(cluster_of(shape));
  require(size > 0, cudaErrorInvalidClusterSize);
  // A cluster's CTAs go to different SMs. With fewer SMs than that, as --sms allows, one still
  // fits.
  return std::max<std::uint64_t>(options_.sms / size, 1) *
         ctas_per_sm(volume(shape.block), shape.dynamic_shared_bytes);
}

Extents Kernel::cluster_of(const LaunchShape& shape) {
  return shape.cluster.value_or(program().entry->required_cluster.value_or(Extents{1, 1, 1}));
}

void Kernel::check_cluster(const LaunchShape& shape) {
  const Extents cluster = cluster_of(shape);
  const auto require_that = [&](bool holds, const std::string& rule) {
    require(holds, fmt::format("the cluster is {}, but {}", cluster, rule),
            cudaErrorInvalidClusterSize);
  };
  if (const auto& required = program().entry->required_cluster)
    require_that(cluster == *required, fmt::format("the kernel requires {}", *required));
  const auto most = std::min(static_cast<std::uint32_t>(max_cluster_size()),
                             program().entry->max_cluster_size.value_or(UINT32_MAX));
  require_that(std::ranges::max(cluster) <= most && volume(cluster) >= 1 && volume(cluster) <= most,
               fmt::format("must have 1 to {} CTAs", most));
  for (int axis = 0; axis < 3; ++axis)
    require_that(shape.grid[axis] % cluster[axis] == 0,
                 fmt::format("must divide the grid, {}", shape.grid));
}

void Kernel::check_registers(std::uint64_t threads) {
  // Without checks, ptxas runs only if the answer depends on it.
  if (!options_.checks && threads <= threads_that_fit(register_bound(*program().entry))) return;
  const auto known = registers();
  if (threads <= threads_that_fit(registers_or_bound())) return;
  if (!known) {
    throw Unsupported(fmt::format(
        "only ptxas knows whether {0} threads of kernel {1} fit in an SM's registers, and none "
        "could assemble it; put the toolkit's ptxas on the PATH, add machine code with -gencode "
        "arch=compute_{2}a,code=sm_{2}a, or give the kernel __launch_bounds__({0})",
        threads, readable_name(), options_.arch));
  }
  throw ApiError{
      .code = cudaErrorLaunchOutOfResources,
      .reason = fmt::format("the block has {0} threads of {1} registers, but an SM holds "
                            "only {2} of them; __launch_bounds__({0}) makes it fit",
                            threads, *known, threads_that_fit(*known))};
}

LaunchShape Kernel::checked(LaunchShape shape) {
  const ptx::Function& entry = *program().entry;
  if (entry.grid_counts_clusters) {  // __block_size__
    if (shape.block == Extents{1, 1, 1}) shape.block = entry.required_threads.value_or(shape.block);
    const Extents cluster = cluster_of(shape);
    for (int axis = 0; axis < 3; ++axis) {
      shape.grid[axis] = static_cast<std::uint32_t>(
          std::min<std::uint64_t>(std::uint64_t{shape.grid[axis]} * cluster[axis], UINT32_MAX));
    }
  }
  require(
      std::ranges::min(shape.grid) > 0 && shape.grid[0] <= INT32_MAX && shape.grid[1] <= 65535 &&
          shape.grid[2] <= 65535,
      fmt::format("the grid is {}, but must be from 1 to [2147483647, 65535, 65535]", shape.grid));
  const Extents required = entry.required_threads.value_or(shape.block);
  require(required == shape.block,
          fmt::format("the block is {}, but the kernel requires {}", shape.block, required));
  require(std::ranges::max(shape.block) <= kMaxThreads && volume(shape.block) > 0 &&
              volume(shape.block) <= declared_max_threads() && shape.block[2] <= 64,
          fmt::format("the block is {}, but must have 1 to {} threads, and 64 at most along z",
                      shape.block, declared_max_threads()));
  require(
      std::cmp_less_equal(shape.dynamic_shared_bytes, dynamic_shared_limit()),
      fmt::format("{} bytes of dynamic shared memory are more than the {} that the kernel is set "
                  "to allow by cudaFuncAttributeMaxDynamicSharedMemorySize",
                  shape.dynamic_shared_bytes, dynamic_shared_limit()));
  check_cluster(shape);
  shape.cluster = cluster_of(shape);
  check_registers(volume(shape.block));
  if (shape.is_cooperative) {
    const std::uint64_t room = resident_clusters(shape) * volume(cluster_of(shape));
    require(volume(shape.grid) <= room,
            fmt::format("the cooperative grid has {} CTAs, but the GPU holds only {} at once",
                        volume(shape.grid), room),
            cudaErrorCooperativeLaunchTooLarge);
  }
  return shape;
}

}  // namespace sim
