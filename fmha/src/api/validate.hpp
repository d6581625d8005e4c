#pragma once

#include <fmha/cache.hpp>
#include <fmha/fmha.hpp>

namespace fmha::detail {

/// Names the first argument that breaks a rule. It needs no device.
Status validate(const Arguments& arguments);
/// The same, but tensors may be null, and the workspace is not looked at.
Status validate_problem(const Arguments& arguments);
/// What validate() adds to that.
Status validate_pointers(const Arguments& arguments);
/// validate_problem() for a family that has checked the types of q, k, v and out by its own rules.
Status validate_any_types(const Arguments& arguments);

Status validate(std::span<const Part> parts, const Output& out, const float* lse);
Status validate(const Append& arguments);
/// The same for caches of another type than the new tokens.
Status validate(const Append& arguments, Type cache_type);

}  // namespace fmha::detail
