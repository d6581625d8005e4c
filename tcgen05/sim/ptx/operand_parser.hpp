#pragma once

#include "sim/ptx/lexer.hpp"
#include "sim/ptx/syntax.hpp"

namespace sim::ptx {

/// How deeply operands, initialisers and scopes may nest.
inline constexpr int kMaxNesting = 64;

Operand parse_operand(Lexer& lexer, int depth = 0);

/// A literal from 0 to `limit`.
std::int64_t parse_count(Lexer& lexer, std::int64_t limit = INT32_MAX);

}  // namespace sim::ptx
