#pragma once

#include "kernel/compiled_kernel.hpp"

namespace fmha::detail::sm90 {

// In dense.cu.
extern const CompiledKernel kDense64Interleaved, kDense64, kDense128, kDense256, kDense512;
// In short.cu.
extern const CompiledKernel kShort64, kShort128, kWarpDecode64, kWarpDecode128, kWarpDecode256;
// In varlen.cu.
extern const CompiledKernel kDecode64, kVarlen64Interleaved, kVarlen64, kDecode128, kVarlen128,
    kVarlen192, kDecode256, kVarlen256, kVarlen512;

}  // namespace fmha::detail::sm90
