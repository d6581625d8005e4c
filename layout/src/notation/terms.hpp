// Text becomes a layout in these steps:
//
//   pasted_text.cpp   blanks what pasting adds, and reads the label before and the words after
//   grammar.cpp       turns the rest into Terms, and knows only brackets and separators
//   cute_forms.cpp    replaces pointers, wrappers and C++ types by plain Terms
//   triton_*.cpp      replace Triton's encodings by the layouts that they stand for
//   evaluate.cpp      applies the algebra
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <layout/notation.hpp>

namespace layout::detail {

inline constexpr std::size_t kMaxTextBytes = 4096;

/// A node of a parsed expression.
struct Term {
  enum class Kind : std::uint8_t {
    number,    // 8
    address,   // 0x400
    name,      // _ or bf16
    tuple,     // (a,b) or {a,b}
    tiler,     // <a,b> or [a,b]
    strided,   // a:b
    chain,     // a o b
    angled,    // name<a,b>
    call,      // name(a,b)
    field,     // name = a
    shaped,    // 128x64xbf16
    indexed,   // name[16b](text), whose one part has the text as its name
    pointer,   // What cute_forms.cpp makes of any pointer. `number` is its address.
    constant,  // What triton_forms.cpp makes of an encoding.
  };

  Kind kind = Kind::number;
  std::size_t position = 0;
  std::int64_t number = 0;
  std::string_view name{};
  std::vector<Term> parts{};
  ParsedTensor value{};  // Of a constant. A pointer has all but a shape, and a swizzle on bytes.
};

inline void expect(bool holds, const Term& term, const std::string& cause) {
  if (!holds) throw SyntaxError(cause, term.position);
}

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
constexpr bool is_name_char(char c) { return is_letter(c) || is_digit(c) || c == '_'; }
constexpr bool is_space(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

/// In lower case and without underscores, so that `sizePerThread` equals `size_per_thread`.
std::string folded(std::string_view name);

struct ElementType {
  int bits = 0;
  std::optional<tcgen05::Type> type{};  // Empty if the tensor cores have no such type.
};

/// Takes our names, MLIR's and Python's.
std::optional<ElementType> element_type(std::string_view name);

/// Reads the expression that begins at `at`, and moves `at` past it.
Term read_expression(std::string_view text, std::size_t& at);

/// Replaces one Term, whose parts have had their turn, if it is one of CuTe's or the DSL's forms.
void lower_cute_form(Term& term);

bool is_triton_form(const Term& term);
/// `shape` and `element` are used where the form has none of its own.
ParsedTensor evaluate_triton_form(const Term& term, std::span<const int> shape,
                                  const ElementType& element);

std::int64_t number(const Term& term);
bool is_swizzle(const Term& term);
BitSwizzle swizzle(const Term& term);
bool is_operation(std::string_view name);
ParsedTensor evaluate(const Term& term);

}  // namespace layout::detail
