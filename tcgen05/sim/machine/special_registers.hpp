#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "sim/ptx/syntax.hpp"

namespace sim {

class Warp;

/// How to compute a special register that stays fixed, such as `%tid.x`; empty for any other name.
std::function<std::uint64_t(const Warp&, int lane)> special_register(std::string_view name,
                                                                     const ptx::Module& module);

}  // namespace sim
