#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <layout/value.hpp>

namespace layout::detail {

/// A node of a parsed expression.
struct Term {
  enum class Kind : std::uint8_t {
    number,   // 8
    name,     // _ or bf16
    tuple,    // (a,b)
    tiler,    // <a,b>
    strided,  // a:b
    chain,    // a o b
    swizzle,  // Sw<a,b,c>
    pointer,  // smem_ptr[16b](unset)
    call,     // name(a,b)
  };

  Kind kind = Kind::number;
  std::size_t position = 0;
  std::int64_t number = 0;
  std::string_view name{};
  std::vector<Term> parts{};
};

Layout evaluate(const Term& term);

}  // namespace layout::detail
