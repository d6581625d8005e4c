#include "views.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "arguments.hpp"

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

}  // namespace

Fragment to_fragment(const ParsedTensor& view) { return to_fragment(view, {}, "tensor"); }

Comparison compare(const ParsedTensor& writer_view, const ParsedTensor& reader_view) {
  Fragment writer = to_fragment(writer_view, reader_view, "writer");
  Fragment reader = to_fragment(reader_view, writer_view, "reader");
  const int count = std::max(elements_per_cell(writer, reader), elements_per_cell(reader, writer));
  if (count > 1 && writer.n() < reader.n()) writer = unpacked(writer, reader.type);
  if (count > 1 && reader.n() < writer.n()) reader = unpacked(reader, writer.type);
  return {agree(writer, reader), count};
}

Layout in_bytes(const ParsedTensor& access) {
  if (access.memory == Memory::tmem) throw std::invalid_argument("tensor memory has no banks");
  const int bits = access.offset_bits == 0 ? 8 : access.offset_bits;
  if ((bits & (bits - 1)) != 0)
    throw std::invalid_argument(fmt::format("{}-bit elements do not lie at whole bytes", bits));
  Layout bytes = access.layout.plain();
  const auto convert = [&](std::int64_t offset) {
    const std::int64_t at = detail::checked_product(offset, bits);
    if (at % 8 != 0) throw std::invalid_argument("a lane begins inside a byte");
    return at / 8;
  };
  for (int i = 0; i < bytes.leaf_count; ++i) {
    Leaf& leaf = bytes.leaves[i];
    leaf.stride = leaf.extent == 1 ? 0 : convert(leaf.stride);
  }
  bytes.origin = convert(access.layout.origin);
  // Behind a swizzle, the pointer moves all lanes by the same number of banks, which changes no
  // count.
  if (access.layout.swizzle.bits == 0)
    bytes.origin = detail::checked_sum(bytes.origin, access.start_bit / 8);
  BitSwizzle swizzle = access.layout.swizzle;
  swizzle.base += std::countr_zero(static_cast<unsigned>(bits)) - 3;
  return composition(swizzle, detail::checked(bytes));
}

int lane_width(const ParsedTensor& access) {
  return access.element_bits == 0 ? 4 : (access.element_bits + 7) / 8;
}

}  // namespace layout::cli
