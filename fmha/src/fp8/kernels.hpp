#pragma once

#include "kernel/compiled_kernel.hpp"

namespace fmha::detail::fp8 {

namespace hopper {
extern const CompiledKernel kDense128, kDense256;
extern const CompiledKernel kVarlen128, kVarlen192, kVarlen256;
extern const CompiledKernel kWidened128, kWidened256;
}  // namespace hopper

namespace blackwell {
extern const CompiledKernel kDense128, kMxfp8, kNvfp4;
extern const CompiledKernel kVarlen128, kVarlen192, kVarlen256;
extern const CompiledKernel kWidened128, kWidened256;
}  // namespace blackwell

// Both architectures run these.
extern const CompiledKernel kDecode64, kDecode128, kDecode256;

}  // namespace fmha::detail::fp8
