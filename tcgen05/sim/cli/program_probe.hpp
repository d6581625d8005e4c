#pragma once

#include <optional>
#include <string>

namespace sim {

/// Whether a program, named as for a shell, has the CUDA runtime linked in. The simulator cannot
/// stand in for that one.
bool has_static_runtime(const std::string& program);

/// The compute capability of the real GPU 0, as 10 * major + minor, if there is one.
std::optional<int> real_gpu_arch();

}  // namespace sim
