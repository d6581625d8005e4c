// The command that compares two views of tensor memory.

#include <fmt/core.h>

#include <algorithm>

#include "request.hpp"

namespace layout::cli {
namespace {

// CuTe's fragments come as (M,N), ((M,N)) or ((M,N),m,n), and may end with a mode for stages.
Layout without_extra_modes(const Layout& tensor) {
  Layout matrix = tensor;
  if (tensor.rank() == 1 && !tensor.is_leaf()) matrix = tensor[0];
  if (tensor.rank() > 3) {
    matrix = nest(tensor[0], tensor[1], tensor[2]);
    if (matrix.size() != tensor.size()) {
      throw std::invalid_argument(
          "this tensor has several stages: compare one, as in slice(TENSOR, (_,_,_,0))");
    }
  }
  matrix.origin = tensor.origin;
  matrix.swizzle = tensor.swizzle;
  return matrix;
}

// The same layout with offsets that count `to_bits`, and not `from_bits`.
Layout in_units(Layout layout, int from_bits, int to_bits) {
  const auto convert = [&](std::int64_t& offset) {
    const std::int64_t bits = detail::checked_product(offset, from_bits);
    if (bits % to_bits != 0) {
      throw std::invalid_argument(
          fmt::format("an offset of {} bits is no multiple of an element's {}", bits, to_bits));
    }
    offset = bits / to_bits;
  };
  for (int i = 0; i < layout.leaf_count; ++i) convert(layout.leaves[i].stride);
  convert(layout.origin);
  return layout;
}

// CuTe's C++ prints only a width. Such a view is taken to have the other's type, if that fits.
Type type_of(const ParsedTensor& view, const ParsedTensor& other, const char* role) {
  if (view.type) return *view.type;
  // A layout in bits needs no type of its own. All offsets are multiples of the narrowest type's.
  if (view.element_bits == 0 && view.offset_bits == 1)
    return other.element_bits == 0 ? Type::e2m1 : type_of(other, view, role);
  if (view.element_bits == 0) {
    throw UsageError(fmt::format(
        "the {} has no element type: put it first, as in 'fp32 (128,128):(65536,1)'", role));
  }
  if (other.type && bits_of(*other.type) == view.element_bits) return *other.type;
  for (const Type type : tcgen05::kTypes) {
    if (bits_of(type) == view.element_bits) return type;
  }
  throw UsageError(fmt::format("the {}'s elements have {} bits, which no type in TMEM has", role,
                               view.element_bits));
}

Fragment to_fragment(const ParsedTensor& view, const ParsedTensor& other, const char* role) {
  if (view.memory == Memory::other)
    throw std::invalid_argument(fmt::format("the {} is not in tensor memory", role));
  const Type type = type_of(view, other, role);
  const int bits = bits_of(type);
  if (view.start_bit % bits != 0)
    throw std::invalid_argument(fmt::format("the {} starts inside an element", role));
  return from_cute(in_units(without_extra_modes(view.layout), view.offset_bits, bits), type,
                   view.start_bit / bits);
}

// Softmax stores P through a view of fp32 cells, each of which is really several narrower elements.
// Returns how many, if `cells` is such a view of `packed`, and otherwise 1.
int elements_per_cell(const Fragment& cells, const Fragment& packed) {
  const int count = 32 / bits_of(packed.type);
  return bits_of(cells.type) == 32 && cells.n() * count == packed.n() ? count : 1;
}

Fragment unpacked(Fragment cells, Type type) {
  const Layout whole = cells.bits;
  cells.bits = nest(whole[0], nest(strided(32 / bits_of(type), bits_of(type)), whole[1]));
  cells.bits.origin = whole.origin;
  cells.type = type;
  return cells;
}

Answer compare(const ParsedTensor& writer_view, const ParsedTensor& reader_view) {
  Fragment writer = to_fragment(writer_view, reader_view, "writer");
  Fragment reader = to_fragment(reader_view, writer_view, "reader");
  const int count = std::max(elements_per_cell(writer, reader), elements_per_cell(reader, writer));
  if (count > 1 && writer.n() < reader.n()) writer = unpacked(writer, reader.type);
  if (count > 1 && reader.n() < writer.n()) reader = unpacked(reader, writer.type);

  const Agreement agreement = agree(writer, reader);
  Answer answer{
      .facts = {{"agree", static_cast<bool>(agreement)}, {"reason", to_string(agreement)}},
      .text = to_string(agreement) + '\n',
      .is_fault = !agreement};
  if (count > 1) {
    answer.facts["elements_per_cell"] = count;
    answer.text += fmt::format("(each 32-bit element of one is {} elements of the other)\n", count);
  }
  if (agreement.first.exists())
    answer.facts["first"] = {agreement.first.row, agreement.first.column};
  return answer;
}

}  // namespace

Answer answer_agree(const Request& request) {
  const ParsedTensor writer = parse_argument(request.words[0], request.tensor_shape);
  return compare(writer, parse_argument(request.words[1], request.tensor_shape));
}

}  // namespace layout::cli
