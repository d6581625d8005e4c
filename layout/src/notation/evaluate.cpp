#include <algorithm>
#include <functional>
#include <map>
#include <variant>

#include <layout/notation.hpp>
#include <layout/tiling.hpp>

#include "terms.hpp"

namespace layout::detail {
namespace {

using Kind = Term::Kind;
using Terms = std::vector<Term>;

Layout layout_of(const Term& term) { return evaluate(term).layout; }

int small_number(const Term& term) {
  expect(number(term) >= -1024 && term.number <= 1024, term, "expected a number up to 1024");
  return static_cast<int>(term.number);
}

ElementType element_of(const Term& term) {
  if (term.kind != Kind::name) return {.bits = small_number(term)};
  if (const std::optional<ElementType> element = element_type(term.name)) return *element;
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
  if (shape.kind != Kind::tuple) return layout_of(shape);
  Builder modes;
  for (const Term& part : shape.parts) modes.add(dense(part, stride));
  return modes.nested();
}

// As in CuTe, a tuple without strides is a tiler here: (4,8) stands for <4:1,8:1>.
std::variant<Layout, Tiler> tile(const Term& term) {
  if (term.kind != Kind::tiler && term.kind != Kind::tuple) return layout_of(term);
  Builder modes;
  for (const Term& part : term.parts) {
    expect(part.kind != Kind::tuple && part.kind != Kind::tiler, part,
           "a tiler's parts must be numbers or layouts with strides");
    modes.add(layout_of(part));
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

// A pointer's swizzle acts on its byte address, so the layout begins where the pointer lies in the
// swizzle's pattern.
ParsedTensor behind_pointer(const Term& pointer, const BitSwizzle& on_bytes, const Term& right) {
  const ParsedTensor inner = evaluate(right);
  expect(inner.offset_bits == 0, right, "a tensor has only one pointer");
  ParsedTensor tensor = pointer.value;
  tensor.layout = inner.layout;
  if (on_bytes.bits == 0) {
    tensor.start_bit += pointer.number % 128;
    return tensor;
  }
  expect(tensor.element_bits != 0, pointer, "a swizzled pointer needs its element's width");
  const BitSwizzle on_elements =
      recast(composition(on_bytes, strided(16, 1)), 8, tensor.element_bits).swizzle;
  const int pattern = std::min(on_bytes.base + on_bytes.shift + on_bytes.bits + 3, 62);
  const std::int64_t start_bit = pointer.number % (std::int64_t{1} << pattern);
  expect(start_bit % tensor.element_bits == 0, pointer, "the pointer is not aligned to an element");
  tensor.layout.origin = checked_sum(tensor.layout.origin, start_bit / tensor.element_bits);
  tensor.layout = composition(on_elements, checked(tensor.layout));
  return tensor;
}

ParsedTensor chain(const Term& left, const Term& right) {
  if (left.kind == Kind::pointer) return behind_pointer(left, left.value.layout.swizzle, right);
  if (is_swizzle(left) && right.kind == Kind::chain && right.parts[0].kind == Kind::pointer) {
    expect(right.parts[0].value.layout.swizzle.bits == 0, left, "a layout has at most one swizzle");
    return behind_pointer(right.parts[0], swizzle(left), right.parts[1]);
  }
  if (!is_swizzle(left) && left.kind != Kind::number) {
    ParsedTensor outer = evaluate(left);
    outer.layout = composition(outer.layout, layout_of(right));
    return outer;
  }
  ParsedTensor inner = evaluate(right);
  if (is_swizzle(left)) {
    inner.layout = composition(swizzle(left), inner.layout);
  } else {
    require(left.number >= 0 && inner.layout.swizzle.bits == 0,
            "an origin must not be negative, and comes after any swizzle");
    inner.layout.origin = checked_sum(inner.layout.origin, left.number);
    checked(inner.layout);
  }
  return inner;
}

ParsedTensor recast_tensor(const Terms& arguments) {
  ParsedTensor tensor = evaluate(arguments[0]);
  const ElementType from = element_of(arguments[1]);
  const ElementType to = element_of(arguments[2]);
  tensor.layout = recast(tensor.layout, from.bits, to.bits);
  if (tensor.offset_bits == 0) return tensor;
  expect(tensor.offset_bits == from.bits, arguments[1],
         "the tensor's elements have " + std::to_string(tensor.offset_bits) + " bits");
  tensor.offset_bits = tensor.element_bits = to.bits;
  tensor.type = to.type;
  return tensor;
}

struct Function {
  std::size_t fewest_arguments;
  std::size_t most_arguments;
  std::function<ParsedTensor(const Terms&)> apply;
};

// An operation whose result has offsets in the first argument's memory, and so keeps its pointer.
Function on_offsets(std::size_t fewest, std::size_t most,
                    Layout (*operation)(const Layout&, const Terms&)) {
  return {fewest, most, [=](const Terms& arguments) {
            ParsedTensor tensor = evaluate(arguments[0]);
            tensor.layout = operation(tensor.layout, arguments);
            return tensor;
          }};
}

Function inverse(Layout (*operation)(const Layout&)) {
  return {1, 1, [=](const Terms& arguments) {
            return ParsedTensor{.layout = operation(layout_of(arguments[0]))};
          }};
}

template <class Operation>
Function with_tile(Operation /*operation*/) {
  return on_offsets(2, 2, [](const Layout& layout, const Terms& arguments) {
    return std::visit([&](const auto& second) { return Operation{}(layout, second); },
                      tile(arguments[1]));
  });
}

const std::map<std::string_view, Function>& functions() {
  static const Function compose =
      with_tile([](const Layout& a, const auto& b) { return composition(a, b); });
  static const std::map<std::string_view, Function> known{
      {"coalesce", on_offsets(1, 1, [](const Layout& a, const Terms&) { return coalesce(a); })},
      {"right_inverse", inverse(right_inverse)},
      {"left_inverse", inverse(left_inverse)},
      {"composition",
       {2, 2,
        [](const Terms& t) { return is_swizzle(t[0]) ? chain(t[0], t[1]) : compose.apply(t); }}},
      {"complement", on_offsets(1, 2,
                                [](const Layout& a, const Terms& t) {
                                  return t.size() == 1 ? complement(a)
                                                       : complement(a, number(t[1]));
                                })},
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
      {"flat_divide", with_tile([](const Layout& a, const auto& b) { return flat_divide(a, b); })},
      {"flat_product",
       with_tile([](const Layout& a, const auto& b) { return flat_product(a, b); })},
      {"blocked_product", on_offsets(2, 2,
                                     [](const Layout& a, const Terms& t) {
                                       return blocked_product(a, layout_of(t[1]));
                                     })},
      {"raked_product", on_offsets(2, 2,
                                   [](const Layout& a, const Terms& t) {
                                     return raked_product(a, layout_of(t[1]));
                                   })},
      {"recast", {3, 3, recast_tensor}},
      {"slice",
       on_offsets(2, 2, [](const Layout& a, const Terms& t) { return slice_by(a, t[1]); })},
  };
  return known;
}

ParsedTensor call(const Term& term) {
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

std::int64_t number(const Term& term) {
  expect(term.kind != Kind::name, term,
         "expected a number; if this value is dynamic, put its number here");
  expect(term.kind == Kind::number, term, "expected a number");
  return term.number;
}

bool is_swizzle(const Term& term) {
  return term.kind == Kind::angled &&
         (term.name == "Sw" || term.name == "S" || term.name == "Swizzle");
}

BitSwizzle swizzle(const Term& term) {
  expect(term.parts.size() == 3, term, "expected Sw<bits,base,shift>");
  return {.bits = small_number(term.parts[0]),
          .base = small_number(term.parts[1]),
          .shift = small_number(term.parts[2])};
}

bool is_operation(std::string_view name) { return functions().contains(name); }

ParsedTensor evaluate(const Term& term) {
  expect(!is_swizzle(term), term, "a swizzle needs a layout after it, as in Sw<3,4,3> o 8:128");
  std::int64_t stride = 1;
  switch (term.kind) {
    case Kind::number:
    case Kind::tuple: return {.layout = dense(term, stride)};
    case Kind::strided: return {.layout = with_strides(term.parts[0], term.parts[1])};
    case Kind::chain: return chain(term.parts[0], term.parts[1]);
    case Kind::call: return call(term);
    case Kind::constant: return term.value;
    case Kind::pointer:
      throw SyntaxError("a pointer needs 'o' and a layout after it", term.position);
    default: throw SyntaxError("expected a layout", term.position);
  }
}

}  // namespace layout::detail
