// Triton's types, and what its encodings share.

#include "triton.hpp"

namespace layout::detail {
namespace triton {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 32;
constexpr std::size_t kMaxRank = 5;

void require_small(const Numbers& shape, const Term& term) {
  expect(shape.size() <= kMaxRank, term, "a shape has at most 5 axes");
  int64_t elements = 1;
  for (const int64_t extent : shape) {
    expect(extent > 0 && extent <= kMaxExtent && (elements *= extent) <= kMaxElements, term,
           "a shape has extents of 1 to 2^20, and at most 2^32 elements");
  }
}

ParsedTensor evaluate_encoding(const Term& term, const Numbers& shape, const ElementType& element) {
  require_small(shape, term);
  Encoding encoding(term);
  std::optional<ParsedTensor> tensor = in_memory(encoding, shape, element.bits);
  if (tensor) {
    if (element.bits != 0) tensor->element_bits = element.bits;
    tensor->offset_bits = tensor->element_bits;
    tensor->type = element.type;
  } else {
    tensor = ParsedTensor{.layout = in_registers(encoding, shape)};  // Indices have no width.
  }
  if (tensor->memory == Memory::unknown) tensor->memory = Memory::other;
  encoding.require_all_read();
  return *tensor;
}

bool is_type(const Term& term) {
  return term.kind == Kind::angled && !term.parts.empty() && term.parts[0].kind == Kind::shaped;
}

}  // namespace

Layout from_bit_strides(const Numbers& strides) {
  Builder leaves;
  for (const int64_t stride : strides) leaves.merge(2, stride);
  return leaves.flat();
}

void require_shape(const Encoding& encoding, const Numbers& shape) {
  expect(!shape.empty(), encoding.term(),
         "this encoding needs a shape: paste the whole type, such as tensor<128x64xf32, ENCODING> "
         "or !ttg.memdesc<128x64xbf16, ENCODING>, or give tcgen05-layout --shape 128,64");
}

Bases take_bases(Encoding& encoding, std::string_view key, std::string_view gluon_key) {
  const Term& list = encoding.take(key, gluon_key);
  expect(items(list).size() <= 32, list, "expected at most 32 bases");
  Bases bases;
  for (const Term& basis : list.parts) {
    for (const int64_t value : bases.emplace_back(numbers(items(basis))))
      expect(value >= 0 && value < kMaxExtent, basis, "expected coordinates below 2^20");
  }
  return bases;
}

Numbers shape_of(const Bases& bases, const Term& term) {
  Numbers shape(bases.empty() ? 1 : bases[0].size(), 1);
  for (const Numbers& basis : bases) {
    expect(basis.size() == shape.size(), term, "the bases differ in length");
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      while (shape[axis] <= basis[axis]) shape[axis] *= 2;
    }
  }
  require_small(shape, term);
  return shape;
}

Numbers indices_of(const Bases& bases, const Numbers& shape) {
  Numbers indices;
  for (const Numbers& basis : bases) {
    int64_t& index = indices.emplace_back(0);
    for (std::size_t axis = shape.size(); axis-- > 0;)
      index = index * shape[axis] + basis[axis] % shape[axis];
  }
  return indices;
}

}  // namespace triton

bool is_triton_form(const Term& term) {
  return triton::is_type(term) || term.name.starts_with('#') ||
         (term.kind == Term::Kind::call && term.name.ends_with("Layout") && term.name != "Layout");
}

// A type is `tensor<128x64xf32, ENCODING>` or `!ttg.memdesc<128x64xbf16, ENCODING, ...>`.
ParsedTensor evaluate_triton_form(const Term& term, std::span<const int> shape,
                                  const ElementType& element) {
  if (!triton::is_type(term))
    return triton::evaluate_encoding(term, {shape.begin(), shape.end()}, element);
  const Term& shaped = term.parts[0];
  const triton::Numbers own_shape = triton::numbers(shaped.parts);
  const std::optional<ElementType> own_element = element_type(shaped.name);
  expect(own_element.has_value(), shaped, "expected extents and an element type, as in 8x64xbf16");
  expect(term.parts.size() > 1, term, "this type has no encoding; they appear in the TTGIR");
  expect(shape.empty() || std::ranges::equal(shape, own_shape), shaped,
         "this is not the shape that was given");
  // A view ends with the shape of its whole buffer. Only one stage of several has the same layout.
  if (const Term& last = term.parts.back(); last.kind == Term::Kind::shaped) {
    const triton::Numbers whole = triton::numbers(last.parts);
    expect(whole.size() >= own_shape.size() &&
               std::equal(own_shape.rbegin(), own_shape.rend(), whole.rbegin()),
           last,
           "this is a part of a buffer, at an offset that the type does not give; paste the "
           "buffer's type");
  }
  return triton::evaluate_encoding(term.parts[1], own_shape, own_element.value_or(element));
}

}  // namespace layout::detail
