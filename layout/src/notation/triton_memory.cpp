// Triton's encodings of shared memory and tensor memory.

#include <layout/tmem.hpp>

#include "triton.hpp"

namespace layout::detail::triton {
namespace {

/// Hands out offsets to the bits of each axis, from the lowest bit up. Axes before the encoding's
/// own count buffers, such as a pipeline's stages, which follow each other.
class Placement {
 public:
  Placement(const Encoding& encoding, const Numbers& shape, std::size_t rank) : strides_(rank) {
    require_shape(encoding, shape);
    expect(shape.size() == rank || shape.size() == rank + 1, encoding.term(),
           "this encoding needs a shape of " + std::to_string(rank) + " axes");
    if (shape.size() > rank) buffers_ = shape[0];
    shape_.assign(shape.end() - static_cast<int64_t>(rank), shape.end());
    expect(std::ranges::all_of(shape_, is_power), encoding.term(),
           "Triton's extents are powers of two");
  }

  [[nodiscard]] int64_t extent(int64_t axis) const { return shape_[axis]; }
  [[nodiscard]] int64_t placed(int64_t axis) const { return int64_t{1} << strides_[axis].size(); }

  /// Places an axis's indices below `end`, from `stride` on. Returns the stride that would be next.
  int64_t place(int64_t axis, int64_t end, int64_t stride) {
    for (; placed(axis) < std::min(end, extent(axis)); stride *= 2)
      strides_[axis].push_back(stride);
    return stride;
  }

  [[nodiscard]] Layout layout(int64_t buffer_stride) const {
    Builder modes;
    if (buffers_ != 0) modes.add(strided(buffers_, buffer_stride));
    for (const Numbers& strides : strides_) modes.add(from_bit_strides(strides));
    return modes.nested();
  }

 private:
  Numbers shape_;
  std::vector<Numbers> strides_;
  int64_t buffers_ = 0;
};

// The tile is stored as TMA boxes, each as wide as the swizzle and at most 256 long.
ParsedTensor nvmma_shared(Encoding& encoding, const Numbers& shape) {
  constexpr int64_t kMaxBox = 256;
  const Term& swizzle_term = encoding.take("swizzlingByteWidth", "swizzlebytewidth");
  const int64_t bytes = number(swizzle_term);
  expect(bytes == 0 || bytes == 32 || bytes == 64 || bytes == 128, swizzle_term,
         "expected 0, 32, 64 or 128");
  const Term& bits_term = encoding.take("elementBitWidth");
  const int64_t bits = power(bits_term);
  expect(bits <= 128, bits_term, "an element has 1 to 128 bits");
  if (const Term* rank = encoding.take_if_there({"rank"}))
    expect(number(*rank) == 2, *rank, std::string("only rank 2 is read") + kUseLinearForm);
  const int contiguous = encoding.take_flag("transposed") ? 0 : 1;

  Placement tile(encoding, shape, 2);
  const int64_t width = bytes == 0 ? kMaxBox : bytes * 8 / bits;
  expect(bytes == 0 || (tile.extent(contiguous) >= width && tile.extent(1 - contiguous) >= 8),
         encoding.term(), "the shape must hold 8 rows as wide as the swizzle");
  int64_t next = tile.place(contiguous, width, 1);
  next = tile.place(1 - contiguous, kMaxBox, next);
  const int first = bytes == 0 ? 1 : 0;  // The axis along which further boxes follow first.
  next = tile.place(1 - first, kMaxExtent, tile.place(first, kMaxExtent, next));
  const BitSwizzle swizzle{
      .bits = bytes == 0 ? 0 : log2_of(bytes / 16), .base = log2_of(128 / bits), .shift = 3};
  return {.layout = composition(swizzle, tile.layout(next)),
          .element_bits = static_cast<int>(bits)};
}

// Row r moves its groups of `vec` elements by XOR with (r / perPhase) % maxPhase.
ParsedTensor swizzled_shared(Encoding& encoding, const Numbers& shape) {
  const int64_t vec = power(encoding.take("vec"));
  const int64_t per_phase = power(encoding.take("perPhase"));
  const int64_t max_phase = power(encoding.take("maxPhase"));
  const Numbers order = encoding.take_order();
  Placement tile(encoding, shape, order.size());
  int64_t next = 1;
  for (const int64_t axis : order) next = tile.place(axis, kMaxExtent, next);

  const int64_t groups = tile.extent(order[0]) / vec;
  const int64_t rows = order.size() > 1 ? tile.extent(order[1]) : 1;
  const int64_t phases = std::min({max_phase, groups, rows / per_phase});
  if (phases <= 1) return {.layout = tile.layout(next)};
  const BitSwizzle swizzle{
      .bits = log2_of(phases), .base = log2_of(vec), .shift = log2_of(groups * per_phase)};
  return {.layout = composition(swizzle, tile.layout(next))};
}

// Offsets count as in CuTe: a lane is 65,536 cells, and a pair's second CTA follows lane 127.
ParsedTensor tensor_memory(Encoding& encoding, Numbers shape, int bits) {
  const Term* block_list = encoding.take_if_there({"block"});
  const Numbers block = block_list != nullptr ? numbers(items(*block_list), power)
                                              : Numbers{power(encoding.take("blockM")),
                                                        power(encoding.take("blockN"))};
  expect(block.size() == 2 && (block[0] == 64 || block[0] == 128), encoding.term(),
         "blockM must be 64 or 128");
  if (shape.empty()) shape = block;
  expect(bits != 0, encoding.term(),
         "a TMEM encoding needs the element type: put it first, such as fp32, or paste the whole "
         "!ttg.memdesc<...>. The commands c-fragment and a-fragment show such layouts too");
  expect(bits <= 32 && is_power(bits), encoding.term(), "a TMEM element has at most 32 bits");
  const Term* column_stride = encoding.take_if_there({"colstride"});
  const bool is_unpacked = encoding.take_flag("unpacked");
  int64_t next = column_stride != nullptr ? power(*column_stride) : is_unpacked ? 32 / bits : 1;
  const bool is_pair_mma = encoding.take_flag("twoctas");
  const Term* cluster = encoding.take_if_there({"cgalayout"});
  const bool has_two_ctas = cluster != nullptr && !items(*cluster).empty();
  if (has_two_ctas) {
    expect(cluster->parts.size() == 1 && numbers(items(cluster->parts[0])) == Numbers{1, 0},
           *cluster, "only one CTA is read, or two that halve the rows");
  }

  const int64_t lane = kLaneBits / bits;
  Placement tile(encoding, shape, 2);
  const int64_t rows = tile.extent(0) / (has_two_ctas ? 2 : 1);
  expect(rows >= block[0], encoding.term(), "a CTA's rows must fill blockM");
  if (block[0] == 128) {
    tile.place(0, 128, lane);
    next = tile.place(1, block[1], next);
  } else if (is_pair_mma) {  // The upper lanes hold the second half of a block's columns.
    tile.place(0, 64, lane);
    next = tile.place(1, block[1] / 2, next);
    tile.place(1, block[1], 64 * lane);
  } else {  // A block fills half of each warp's lanes, and the next block takes the other half.
    tile.place(0, 16, lane);
    tile.place(0, 64, 32 * lane);
    next = tile.place(1, block[1], next);
    const int axis = rows > 64 ? 0 : 1;
    tile.place(axis, 2 * block[axis], 16 * lane);
  }
  next = tile.place(1, kMaxExtent, tile.place(0, rows, next));
  tile.place(0, kMaxExtent, tcgen05::kTmemLanes * lane);
  return {.layout = tile.layout(next), .memory = Memory::tmem};
}

// For each bit of the index, its stride under `swizzle`. Empty unless the swizzle leaves each bit
// of the offset standing for one bit of the index.
Numbers strides_under(const BitSwizzle& swizzle, const Numbers& indices) {
  Numbers strides(indices.size());
  for (int bit = 0; bit < std::ssize(indices); ++bit) {
    const bool steers =
        bit >= swizzle.base + swizzle.shift && bit < swizzle.base + swizzle.shift + swizzle.bits;
    const int64_t index = indices[bit] ^ (steers ? indices[bit - swizzle.shift] : 0);
    if (!is_power(index) || log2_of(index) >= std::ssize(strides) || strides[log2_of(index)] != 0)
      return {};
    strides[log2_of(index)] = int64_t{1} << bit;
  }
  return strides;
}

ParsedTensor shared_linear(Encoding& encoding, const Numbers& shape) {
  const Bases bases = take_bases(encoding, "offset", "offsetbases");
  const Numbers own_shape = shape_of(bases, encoding.term());
  Placement tile(encoding, shape.empty() ? own_shape : shape, own_shape.size());
  const Numbers indices = indices_of(bases, own_shape);
  const int count = static_cast<int>(indices.size());
  int64_t elements = 1;
  for (int axis = 0; axis < std::ssize(own_shape); elements *= own_shape[axis++])
    expect(tile.extent(axis) == own_shape[axis], encoding.term(), "the bases span another shape");
  expect(elements == int64_t{1} << count, encoding.term(), "the bases must give each element once");

  for (int bits = 0; bits <= count / 2; ++bits) {
    for (int base = 0; base + 2 * bits <= count; ++base) {
      for (int shift = bits; base + shift + bits <= count; ++shift) {
        const BitSwizzle swizzle{.bits = bits, .base = base, .shift = shift};
        const Numbers strides = strides_under(swizzle, indices);
        if (strides.size() != indices.size()) continue;
        auto stride = strides.begin();
        for (int axis = 0; axis < std::ssize(own_shape); ++axis) {
          while (tile.placed(axis) < own_shape[axis])
            tile.place(axis, 2 * tile.placed(axis), *stride++);
        }
        return {.layout = composition(swizzle, tile.layout(elements))};
      }
    }
  }
  throw SyntaxError("no layout with one swizzle has these bases", encoding.term().position);
}

}  // namespace

std::optional<ParsedTensor> in_memory(Encoding& encoding, const Numbers& shape, int element_bits) {
  if (encoding.is({"nvmmashared", "nvmmasharedlayout"})) return nvmma_shared(encoding, shape);
  if (encoding.is({"swizzledshared", "swizzledsharedlayout", "shared"}))
    return swizzled_shared(encoding, shape);
  if (encoding.is({"sharedlinear", "sharedlinearlayout"})) return shared_linear(encoding, shape);
  if (encoding.is({"tensormemoryencoding", "tensormemorylayout"}))
    return tensor_memory(encoding, shape, element_bits);
  return std::nullopt;
}

}  // namespace layout::detail::triton
