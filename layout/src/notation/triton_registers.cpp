// Triton's encodings of tensors in registers.

#include "triton.hpp"

namespace layout::detail::triton {
namespace {

struct Distribution {
  Bases threads;  // The lane's bits, then the warp's.
  Bases registers;
};

/// Spreads a tile over threads and registers, from the lowest bit of each axis up.
class Spreader {
 public:
  explicit Spreader(Numbers shape) : shape_(std::move(shape)), covered_(shape_.size(), 1) {}

  void threads(int64_t axis, int64_t count) { spread(result_.threads, axis, count); }
  void registers(int64_t axis, int64_t count) { spread(result_.registers, axis, count); }
  /// That many threads hold the same elements.
  void copies(int64_t count) {
    result_.threads.insert(result_.threads.end(), log2_of(count), Numbers(shape_.size()));
  }

  /// Further registers repeat the tile until it covers the shape.
  Distribution repeated(const Numbers& order) {
    for (const int64_t axis : order) registers(axis, shape_[axis] / covered_[axis]);
    return result_;
  }

 private:
  void spread(Bases& bases, int64_t axis, int64_t count) {
    for (; count > 1; count /= 2) {
      Numbers& basis = bases.emplace_back(shape_.size());
      if (covered_[axis] == shape_[axis]) continue;
      basis[axis] = covered_[axis];
      covered_[axis] *= 2;
    }
  }

  Numbers shape_;
  Numbers covered_;
  Distribution result_;
};

Distribution blocked(Encoding& encoding, const Numbers& shape) {
  const Numbers per_thread = encoding.take_powers("sizePerThread", shape.size());
  const Numbers lanes = encoding.take_powers("threadsPerWarp", shape.size());
  const Numbers warps = encoding.take_powers("warpsPerCTA", shape.size());
  const Numbers order = encoding.take_order();
  expect(order.size() == shape.size(), encoding.term(), "the order must name each axis");
  Spreader tile(shape);
  for (const int64_t axis : order) tile.registers(axis, per_thread[axis]);
  for (const int64_t axis : order) tile.threads(axis, lanes[axis]);
  for (const int64_t axis : order) tile.threads(axis, warps[axis]);
  return tile.repeated(order);
}

struct MmaEncoding {
  Numbers warps;
  Numbers warp_order;  // wgmma needs a warpgroup's four warps along M.
  int64_t n;
};

MmaEncoding read_mma(Encoding& encoding, const Numbers& shape) {
  expect(shape.size() == 2, encoding.term(), std::string("only 2 axes are read") + kUseLinearForm);
  const Term& version = encoding.take("versionMajor", "version");
  const int64_t major = number(version.parts.empty() ? version : version.parts[0]);
  expect(major == 2 || major == 3, version, "expected version 2 or 3");
  const Term& instruction = encoding.take("instrShape");
  expect(items(instruction).size() >= 2 && number(instruction.parts[0]) == 16, instruction,
         "expected 16 and the instruction's N");
  return {.warps = encoding.take_powers("warpsPerCTA", 2),
          .warp_order = major == 2 ? Numbers{1, 0} : Numbers{0, 1},
          .n = power(instruction.parts[1])};
}

Distribution mma_accumulator(Encoding& encoding, const Numbers& shape) {
  const MmaEncoding mma = read_mma(encoding, shape);
  Spreader tile(shape);
  tile.registers(1, 2);
  tile.threads(1, 4);
  tile.threads(0, 8);
  tile.registers(0, 2);
  tile.registers(1, mma.n / 8);
  for (const int64_t axis : mma.warp_order) tile.threads(axis, mma.warps[axis]);
  return tile.repeated({1, 0});
}

Distribution mma_operand(Encoding& encoding, const Numbers& shape) {
  const int k_axis = number(encoding.take("opIdx", "operandindex")) == 0 ? 1 : 0;
  Encoding parent(encoding.take("parent"));
  expect(parent.is({"nvidiamma", "nvmmadistributedlayout"}), parent.term(),
         std::string("only an operand of nvidia_mma is read") + kUseLinearForm);
  const MmaEncoding mma = read_mma(parent, shape);
  parent.require_all_read();
  Spreader tile(shape);
  tile.registers(k_axis, power(encoding.take("kWidth")));
  tile.threads(k_axis, 4);
  tile.threads(1 - k_axis, 8);
  if (k_axis == 1) tile.registers(0, 2);
  tile.registers(k_axis, 2);
  for (const int64_t axis : mma.warp_order) {
    if (axis == k_axis) {
      tile.copies(mma.warps[axis]);
    } else {
      tile.threads(axis, mma.warps[axis]);
    }
  }
  return tile.repeated({k_axis, 1 - k_axis});
}

Distribution linear(Encoding& encoding, Numbers& shape) {
  Distribution result{.threads = take_bases(encoding, "lane", "lanebases"),
                      .registers = take_bases(encoding, "register", "regbases")};
  for (const Numbers& basis : take_bases(encoding, "warp", "warpbases"))
    result.threads.push_back(basis);
  Bases all = result.threads;
  all.insert(all.end(), result.registers.begin(), result.registers.end());
  const Numbers own_shape = shape_of(all, encoding.term());
  encoding.take_if_there({"shape"});  // Gluon repeats what the bases span.
  if (shape.empty()) shape = own_shape;
  expect(std::ranges::equal(shape, own_shape, std::less_equal{}), encoding.term(),
         "the bases do not span the shape");
  return result;
}

Distribution distribution(Encoding& encoding, Numbers& shape);

// What a reduction leaves: the parent's layout, with one axis of extent 1 taken out.
Distribution sliced(Encoding& encoding, const Numbers& shape) {
  const Term& dim = encoding.take("dim");
  const int64_t axis = number(dim);
  expect(axis >= 0 && axis <= std::ssize(shape), dim, "expected an axis of the parent");
  Numbers parent_shape = shape;
  parent_shape.insert(parent_shape.begin() + axis, 1);
  Encoding parent(encoding.take("parent"));
  Distribution result = distribution(parent, parent_shape);
  parent.require_all_read();
  for (Bases* bases : {&result.threads, &result.registers}) {
    for (Numbers& basis : *bases) basis.erase(basis.begin() + axis);
  }
  return result;
}

Distribution distribution(Encoding& encoding, Numbers& shape) {
  expect(std::ranges::all_of(shape, is_power), encoding.term(),
         "Triton's extents are powers of two");
  if (encoding.is({"linear", "distributedlinearlayout"})) return linear(encoding, shape);
  Distribution (*read)(Encoding&, const Numbers&) = nullptr;
  if (encoding.is({"blocked", "blockedlayout"})) read = blocked;
  if (encoding.is({"nvidiamma", "nvmmadistributedlayout"})) read = mma_accumulator;
  if (encoding.is({"dotop", "dotoperandlayout"})) read = mma_operand;
  if (encoding.is({"slice", "slicelayout"})) read = sliced;
  if (read == nullptr) {
    const bool is_scales = encoding.is({"tensormemoryscalesencoding", "tensormemoryscaleslayout"});
    throw SyntaxError(is_scales
                          ? "scales are stored several times, so they have no one layout; the "
                            "command scale-fragment shows them"
                          : std::string("this encoding is not read") + kUseLinearForm,
                      encoding.term().position);
  }
  require_shape(encoding, shape);
  return read(encoding, shape);
}

}  // namespace

Layout in_registers(Encoding& encoding, Numbers shape) {
  const Distribution bases = distribution(encoding, shape);
  const Numbers threads = indices_of(bases.threads, shape);
  Numbers registers = indices_of(bases.registers, shape);
  std::erase(registers, 0);  // A thread keeps an element only once.
  int64_t used = 0;
  for (const Numbers& indices : {threads, registers}) {
    for (const int64_t index : indices) {
      expect((used & index) == 0, encoding.term(),
             "these bases share bits, so their XOR is no sum of strides");
      used |= index;
    }
  }
  return nest(from_bit_strides(threads), from_bit_strides(registers));
}

}  // namespace layout::detail::triton
