#pragma once

#include "api/family.hpp"

namespace fmha::detail::fp8 {

/// Every FP8 kernel.
std::span<const KernelRow> forward_kernels();

/// It keeps a pointer to `descales`.
Family family_of(const fmha::fp8::Descales& descales);

}  // namespace fmha::detail::fp8
