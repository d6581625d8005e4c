#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernel/compiled_kernel.hpp"

namespace fmha::detail {

enum class Architecture : std::uint8_t { hopper, blackwell, b300 };

inline bool has(const DeviceInfo& device, Architecture architecture) {
  return architecture == Architecture::b300
             ? device.capability == 103
             : (architecture == Architecture::hopper) == device.is_hopper();
}

struct KernelRow {
  using Test = bool (*)(const Call&, const Tiling&);

  Architecture architecture;
  const char* name;
  const CompiledKernel& kernel;
  Test serves;        // The call's features. can_run() also checks the device and the head dim.
  Test is_preferred;  // Over the later rows that can run the call.

  [[nodiscard]] bool can_run(const Call& call) const {
    return has(call.device, architecture) && call.arguments.q.shape.dim <= kernel.tiling.head_dim &&
           serves(call, kernel.tiling);
  }
};

/// The first row that can run a call and is preferred. A table has one for every valid call.
inline const KernelRow& choose_from(std::span<const KernelRow> table, const Call& call) {
  return *std::ranges::find_if(table, [&](const KernelRow& row) {
    return row.can_run(call) && row.is_preferred(call, row.kernel.tiling);
  });
}

/// Every forward kernel for bf16 and fp16.
std::span<const KernelRow> forward_kernels();

const KernelRow& choose_kernel(const Call& call);

/// forward() with a kernel of the caller's choice, for tests. It refuses a row that cannot run the
/// call, and takes choose_kernel()'s for null.
Status forward_with(const KernelRow* row, const Arguments& arguments,
                    CUstream_st* stream = nullptr);

}  // namespace fmha::detail
