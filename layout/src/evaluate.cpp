#include <algorithm>
#include <functional>
#include <map>
#include <variant>

#include <layout/element.hpp>
#include <layout/notation.hpp>
#include <layout/tiling.hpp>

#include "terms.hpp"

namespace layout::detail {
namespace {

using Kind = Term::Kind;
using Terms = std::vector<Term>;

void expect(bool holds, const Term& term, const std::string& cause) {
  if (!holds) throw SyntaxError(cause, term.position);
}

std::int64_t number(const Term& term) {
  expect(term.kind == Kind::number, term, "expected a number");
  return term.number;
}

int small_number(const Term& term) {
  expect(number(term) >= -1024 && term.number <= 1024, term, "expected a number up to 1024");
  return static_cast<int>(term.number);
}

int width(const Term& term) {
  if (term.kind != Kind::name) return small_number(term);
  for (const Type type : tcgen05::kTypes) {
    if (name_of(type) == term.name) return bits_of(type);
  }
  throw SyntaxError("expected a width in bits, or a type such as bf16", term.position);
}

Layout with_strides(const Term& shape, const Term& stride) {
  if (shape.kind != Kind::tuple) return strided(number(shape), number(stride));
  expect(stride.kind == Kind::tuple && stride.parts.size() == shape.parts.size(), stride,
         "expected " + std::to_string(shape.parts.size()) +
             " strides in brackets, to match the shape");
  Builder modes;
  for (std::size_t i = 0; i < shape.parts.size(); ++i)
    modes.add(with_strides(shape.parts[i], stride.parts[i]));
  return modes.nested();
}

// A bare shape is dense, with its leftmost index fastest.
Layout dense(const Term& shape, std::int64_t& stride) {
  if (shape.kind == Kind::number) {
    const Layout leaf = strided(shape.number, stride);
    stride = checked_product(stride, shape.number);
    return leaf;
  }
  if (shape.kind != Kind::tuple) return evaluate(shape);
  Builder modes;
  for (const Term& part : shape.parts) modes.add(dense(part, stride));
  return modes.nested();
}

// As in CuTe, a tuple without strides is a tiler here: (4,8) stands for <4:1,8:1>.
std::variant<Layout, Tiler> tile(const Term& term) {
  if (term.kind != Kind::tiler && term.kind != Kind::tuple) return evaluate(term);
  Builder modes;
  for (const Term& part : term.parts) {
    expect(part.kind != Kind::tuple && part.kind != Kind::tiler, part,
           "a tiler's parts must be numbers or layouts with strides");
    modes.add(evaluate(part));
  }
  return Tiler{modes.nested()};
}

void add_slice(const Layout& layout, const Term& coordinate, Builder& kept, std::int64_t& start) {
  if (coordinate.kind == Kind::name && (coordinate.name == "_" || coordinate.name == "None")) {
    kept.add(layout);
  } else if (coordinate.kind == Kind::tuple) {
    require(std::ssize(coordinate.parts) == layout.rank(),
            "a coordinate needs one index for each mode");
    for (int i = 0; i < layout.rank(); ++i) add_slice(layout[i], coordinate.parts[i], kept, start);
  } else {
    start += layout(number(coordinate));
  }
}

Layout slice_by(const Layout& layout, const Term& coordinate) {
  Builder kept;
  std::int64_t start = 0;
  add_slice(layout.plain(), coordinate, kept, start);
  Layout result = kept.nested();
  result.origin = start;
  return framed_like(layout, result);
}

BitSwizzle swizzle(const Term& term) {
  expect(
      (term.name == "Sw" || term.name == "S" || term.name == "Swizzle") && term.parts.size() == 3,
      term, "expected Sw<bits,base,shift>");
  return {.bits = small_number(term.parts[0]),
          .base = small_number(term.parts[1]),
          .shift = small_number(term.parts[2])};
}

Layout chain(const Term& left, const Term& right) {
  if (left.kind == Kind::swizzle) {
    if (right.kind != Kind::chain || right.parts[0].kind != Kind::pointer)
      return composition(swizzle(left), evaluate(right));
    expect(right.parts[0].number > 0 && right.parts[0].number <= 128, right,
           "an element has 1 to 128 bits");
    const Layout on_elements = recast(composition(swizzle(left), strided(16, 1)), 8,
                                      static_cast<int>(right.parts[0].number));
    return composition(on_elements.swizzle, evaluate(right.parts[1]));
  }
  if (left.kind != Kind::number) return composition(evaluate(left), evaluate(right));
  Layout shifted = evaluate(right);
  require(left.number >= 0 && shifted.swizzle.bits == 0,
          "an origin must not be negative, and comes after any swizzle");
  shifted.origin = checked_sum(shifted.origin, left.number);
  return checked(shifted);
}

struct Function {
  std::size_t fewest_arguments;
  std::size_t most_arguments;
  std::function<Layout(const Terms&)> apply;
};

Function unary(Layout (*operation)(const Layout&)) {
  return {1, 1, [=](const Terms& arguments) { return operation(evaluate(arguments[0])); }};
}

Function with_tile(const auto& operation) {
  return {2, 2, [=](const Terms& arguments) {
            const Layout layout = evaluate(arguments[0]);
            return std::visit([&](const auto& second) { return operation(layout, second); },
                              tile(arguments[1]));
          }};
}

const std::map<std::string_view, Function>& functions() {
  static const Function compose =
      with_tile([](const Layout& a, const auto& b) { return composition(a, b); });
  static const std::map<std::string_view, Function> known{
      {"coalesce", unary(coalesce)},
      {"right_inverse", unary(right_inverse)},
      {"left_inverse", unary(left_inverse)},
      {"composition",
       {2, 2,
        [](const Terms& t) {
          return t[0].kind == Kind::swizzle ? chain(t[0], t[1]) : compose.apply(t);
        }}},
      {"complement",
       {1, 2,
        [](const Terms& t) {
          return t.size() == 1 ? complement(evaluate(t[0]))
                               : complement(evaluate(t[0]), number(t[1]));
        }}},
      {"logical_divide",
       with_tile([](const Layout& a, const auto& b) { return logical_divide(a, b); })},
      {"zipped_divide",
       with_tile([](const Layout& a, const auto& b) { return zipped_divide(a, b); })},
      {"tiled_divide",
       with_tile([](const Layout& a, const auto& b) { return tiled_divide(a, b); })},
      {"logical_product",
       with_tile([](const Layout& a, const auto& b) { return logical_product(a, b); })},
      {"zipped_product",
       with_tile([](const Layout& a, const auto& b) { return zipped_product(a, b); })},
      {"tiled_product",
       with_tile([](const Layout& a, const auto& b) { return tiled_product(a, b); })},
      {"recast",
       {3, 3, [](const Terms& t) { return recast(evaluate(t[0]), width(t[1]), width(t[2])); }}},
      {"slice", {2, 2, [](const Terms& t) { return slice_by(evaluate(t[0]), t[1]); }}},
  };
  return known;
}

Layout call(const Term& term) {
  const auto found = functions().find(term.name);
  if (found == functions().end()) {
    std::string names;
    for (const auto& [name, function] : functions())
      names.append(names.empty() ? "" : ", ").append(name);
    throw SyntaxError("there is no such operation; there are " + names, term.position);
  }
  const auto& [fewest, most, apply] = found->second;
  expect(term.parts.size() >= fewest && term.parts.size() <= most, term,
         std::string(term.name) + " takes " +
             (fewest < most ? std::to_string(fewest) + " or " : "") + std::to_string(most) +
             (most == 1 ? " argument" : " arguments"));
  return apply(term.parts);
}

}  // namespace

Layout evaluate(const Term& term) {
  std::int64_t stride = 1;
  switch (term.kind) {
    case Kind::number:
    case Kind::tuple: return dense(term, stride);
    case Kind::strided: return with_strides(term.parts[0], term.parts[1]);
    case Kind::chain: return chain(term.parts[0], term.parts[1]);
    case Kind::call: return call(term);
    default: throw SyntaxError("expected a layout", term.position);
  }
}

}  // namespace layout::detail
