#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sim/ptx/cubin.hpp"

namespace sim::ptx {

/// Finds the PTX from which some machine code was assembled, if it can. A just-in-time compiler
/// loads machine code alone, so each one that the simulator serves has a source.
using PtxSource = std::function<std::optional<std::string>(const Cubin&)>;

/// What a GPU would run of an image.
struct Code {
  std::string ptx;
  std::optional<Cubin> cubin{};  // Its machine code, unless the driver would have to assemble it.
};

/// Takes PTX text, a fatbin or a cubin, and gives the code that a GPU of `arch` would run. The
/// sources are asked in turn for machine code that comes without its PTX.
///
/// It never settles for other PTX than the machine code's own, in which `#if __CUDA_ARCH__` may
/// have removed a kernel's body. It throws Unsupported instead, naming the flag that would help.
Code select_code(std::string_view image, int arch, std::span<const PtxSource> sources = {});

}  // namespace sim::ptx
