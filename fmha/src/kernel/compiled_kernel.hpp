#pragma once

#include <cstddef>

#include "problem/call.hpp"
#include "problem/tiling.hpp"

namespace fmha::detail {

/// Whether a kernel can count a call's work, and the workspace that it would use.
struct Plan {
  Status status;
  std::size_t workspace_bytes;
};

/// A kernel in both types, as plain C++ sees it.
struct CompiledKernel {
  Tiling tiling;
  Plan (*plan)(const Call&);
  Status (*launch_bf16)(const Call&);
  Status (*launch_fp16)(const Call&);
};

}  // namespace fmha::detail
