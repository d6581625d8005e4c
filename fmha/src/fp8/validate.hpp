#pragma once

#include <fmha/fp8.hpp>

// Each names the first argument that breaks a rule, and needs no device.
namespace fmha::detail::fp8 {

/// The tensors may be null, and the workspace is not looked at.
Status validate(const Arguments& arguments, const fmha::fp8::Descales& descales);
Status validate(const Append& arguments, const fmha::fp8::Descales& descales);
Status validate(const fmha::fp8::Quantize& job);

}  // namespace fmha::detail::fp8
