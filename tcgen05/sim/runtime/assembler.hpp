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

/// Whether machine code says which line of PTX each instruction came from.
enum class Lines : std::uint8_t { dropped, kept };

/// Assembles one kernel as the driver would for a GPU of `arch`, with the ptxas on the PATH or in
/// the toolkit's usual place.
Assembly assemble(const ptx::Module& module, std::string_view kernel, int arch,
                  Lines lines = Lines::dropped);

/// One kernel's instructions with their lines of PTX, as nvdisasm lists them. Throws Unsupported
/// if there is no nvdisasm that can.
std::string disassemble(const ptx::Cubin& cubin, std::string_view kernel);

}  // namespace sim
