#pragma once

#include <fmha/backward.hpp>

// Each names the first argument that breaks a rule, and needs no device.
namespace fmha::detail::backward {

/// Tensors may be null. `gradients` is null for the forward pass with dropout.
Status validate_problem(const Arguments& arguments, const Gradients* gradients);

/// The same, and that all which a launch follows is there.
Status validate(const Arguments& arguments, const Gradients* gradients, const Dropout& dropout);

}  // namespace fmha::detail::backward
