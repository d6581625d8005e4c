#pragma once

#include <functional>

#include "gemm.hpp"

namespace bench {

/// A launch of the kernel that cuBLASLt's heuristic ranks first for the problem. Throws if it has
/// none.
std::function<void()> cublas_gemm(const gemm::Problem& problem, gemm::Format format);

}  // namespace bench
