#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/ptx/cubin.hpp"
#include "sim/ptx/syntax.hpp"

namespace sim {

/// What ptxas makes of a kernel. Both are empty if there is no ptxas that can read its PTX.
struct Assembly {
  std::optional<ptx::Cubin> cubin{};
  std::string errors{};  // The first few, if it refuses the PTX.
};

/// Assembles one kernel as the driver would for a GPU of `arch`, with the ptxas on the PATH or in
/// the toolkit's usual place.
Assembly assemble(const ptx::Module& module, std::string_view kernel, int arch);

}  // namespace sim
