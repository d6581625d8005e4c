#include "sim/units/warp_product.hpp"

#include <bit>
#include <cmath>

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;

constexpr int kMaxRows = 32;
constexpr int kMaxColumns = 16;

// Calls `visit(row, column)`.
void for_each_cell(const SumFragment& fragment, const auto& visit) {
  for (int row = 0; row < fragment.rows; ++row) {
    for (int column = 0; column < fragment.columns; ++column) visit(row, column);
  }
}

uint64_t convert(uint64_t bits, const FloatFormat& from, const FloatFormat& to) {
  return from == to ? bits : to.encode(from.decode(bits & (2 * from.sign_bit() - 1)));
}

FloatFormat format_of(int bits) { return bits == 16 ? kF16Format : kF32Format; }

class Run {
 public:
  Run(const WarpProduct& product, Warp& warp, const Op& op)
      : product_(product),
        warp_(warp),
        d_(op.args.data()),
        a_(d_ + product.d().registers()),
        b_(a_ + product.a.registers()),
        c_(b_ + product.b.registers()) {
    if (const auto& sparsity = product.sparsity)
      metadata_.emplace(warp, op.args.back(), sparsity->selector, product.a, sparsity->is_ordered);
  }

  void on_doubles() {
    double sums[kMaxRows][kMaxColumns];
    for_each_cell(product_.c(), [&](int row, int column) {
      const auto value = [&](RegisterCell cell, const Arg* registers) {
        return std::bit_cast<double>(cell.get(warp_, registers));
      };
      double& sum = sums[row][column] = value(product_.c().cell(row, column), c_);
      for (int k = 0; k < product_.a.depth; ++k)
        sum = std::fma(value(product_.a.cell(row, k), a_), value(product_.b.cell(column, k), b_),
                       sum);
    });
    for_each_cell(product_.d(), [&](int row, int column) {
      product_.d().cell(row, column).set(warp_, d_, std::bit_cast<uint64_t>(sums[row][column]));
    });
  }

  void on_narrower() {
    const FloatFormat format = format_of(product_.sum == Sum::f16 ? 16 : 32);
    const auto addend = [&](int row, int column) {
      return convert(product_.c().cell(row, column).get(warp_, c_), format_of(product_.c_bits),
                     format);
    };
    for_each_cell(product_.c(), [&](int row, int column) {
      sums_[row][column] = is_fp8() ? 0 : static_cast<uint32_t>(addend(row, column));
    });
    decode(scratch_.a, product_.a, a_, product_.a_type);
    decode(scratch_.b, product_.b, b_, product_.b_type);
    for (int row = 0; row < product_.c().rows; ++row) add_products(row);
    if (is_fp8()) {
      for_each_cell(product_.c(), [&](int row, int column) {
        const double c = format.decode(addend(row, column) & (2 * format.sign_bit() - 1));
        uint32_t& sum = sums_[row][column];
        sum = format.encode(sum_for_rounding(format.decode(sum), c, Rounding::nearest_even));
      });
    }
    for_each_cell(product_.d(), [&](int row, int column) {
      product_.d()
          .cell(row, column)
          .set(warp_, d_, convert(sums_[row][column], format, format_of(product_.d_bits)));
    });
  }

 private:
  // Hopper and Blackwell widen fp8 to f16, multiply the low halves of the registers and then the
  // high ones, and add C last.
  [[nodiscard]] bool is_fp8() const {
    return product_.a.bits == 8 && product_.a_type.kind == InputType::Class::floating;
  }

  void decode(Factors& factors, const OperandFragment& fragment, const Arg* registers,
              const InputType& type) {
    const int depth = std::max(fragment.depth, kLeastMmaDepth);
    for (int k = 0; k < depth; ++k) {
      for (int row = 0; row < fragment.rows; ++row) {
        const uint64_t code = k < fragment.depth ? fragment.cell(row, k).get(warp_, registers) : 0;
        scratch_.codes.codes[k][row] = is_fp8() ? convert(code, type.format, kF16Format) : code;
      }
    }
    factors.decode(scratch_.codes, is_fp8() ? InputType{.format = kF16Format} : type, fragment.rows,
                   depth, false);
  }

  void add_products(int row) {
    const int depth = product_.a.depth;
    if (metadata_)
      scratch_.choose_b(metadata_->of_row(row), product_.a.bits, product_.b.rows, depth);
    const RowProduct whole{.a = scratch_.a,
                           .row = row,
                           .b = metadata_ ? scratch_.chosen_b : scratch_.b,
                           .first = 0,
                           .count = product_.b.rows,
                           .depth = std::max(depth, kLeastMmaDepth)};
    if (product_.steps == 1) return whole.add_to(sums_[row], product_.sum);
    for (int step = 0; step < product_.steps; ++step) {
      uint32_t terms = 0;
      for (int k = 0; k < depth; ++k) {
        if ((is_fp8() ? k / 2 % 2 : k * product_.steps / depth) == step) terms |= 1U << k;
      }
      whole.add_some_to(sums_[row], product_.sum, terms);
    }
  }

  const WarpProduct& product_;
  Warp& warp_;
  const Arg* d_;
  const Arg* a_;
  const Arg* b_;
  const Arg* c_;
  std::optional<SparsityMetadata> metadata_;
  MmaScratch& scratch_ = MmaScratch::of_this_thread();
  uint32_t sums_[kMaxRows][kMaxColumns] = {};
};

}  // namespace

void WarpProduct::operator()(Warp& warp, const Op& op) const {
  Run run(*this, warp, op);
  d_bits == 64 ? run.on_doubles() : run.on_narrower();
}

}  // namespace sim
