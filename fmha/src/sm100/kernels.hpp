#pragma once

#include "kernel/compiled_kernel.hpp"

namespace fmha::detail::sm100 {

// In dense.cu.
extern const CompiledKernel kSmem64, kSmem128, kSmem256, kDense64, kDense128, kDense256;
// In varlen.cu.
extern const CompiledKernel kDecode64, kVarlen64, kDecode128, kVarlen128, kVarlen192, kVarlen256,
    kVarlen512;
// In swapped/few_rows.cu.
extern const CompiledKernel kSwapped64, kSwapped128;

}  // namespace fmha::detail::sm100
