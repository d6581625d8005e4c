#pragma once

#include "backward/problem.hpp"

namespace fmha::detail::backward {

/// Enqueues the kernels that fill in the workspace for the passes. Without a `dout` they prepare
/// only the output pass.
Status prepare(const Problem& problem, const Arguments& arguments, const Input& dout,
               CUstream_st* stream);

}  // namespace fmha::detail::backward
