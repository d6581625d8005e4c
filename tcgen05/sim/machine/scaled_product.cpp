#include "sim/machine/scaled_product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace sim {
namespace {

constexpr int kNoExponent = -1000;

struct Scale {
  double value;
  int exponent;
};

Scale scale_of(const MmaShape& shape, std::uint32_t bytes, int block) {
  const auto code = static_cast<int>(bytes >> 8 * block & 0xFF);
  if (shape.has_ue8m0_scales)
    return {.value = code == 0xFF ? NAN : std::ldexp(1.0, code - 127), .exponent = code - 127};
  return {.value = kE4m3Format.decode(code & 0x7F),
          .exponent = std::max(code >> 3 & 15, 1) - kE4m3Format.bias()};
}

double cut(double value, int exponent) {
  return std::ldexp(std::trunc(std::ldexp(value, -exponent)), exponent);
}

double sum_of_cuts(const double* terms, int count, int group, int exponent) {
  double total = 0;
  for (int first = 0; first < count; first += group) {
    double sum = 0;
    for (int k = first; k < first + group; ++k) sum += terms[k];
    total += cut(sum, exponent);
  }
  return total;
}

}  // namespace

std::uint32_t scaled_sum(const MmaShape& shape, const ScaledRow& a, const ScaledRow& b,
                         std::uint32_t old) {
  const double addend = std::bit_cast<float>(old);
  const int depth = shape.depth();
  double terms[kMaxMmaDepth];
  double plain = addend;
  int top_product = kNoExponent;
  int top_scale = kNoExponent;
  for (int block = 0, k = 0; block < shape.scales; ++block) {
    const Scale left = scale_of(shape, a.scales, block);
    const Scale right = scale_of(shape, b.scales, block);
    for (; k < (block + 1) * depth / shape.scales; ++k) {
      terms[k] =
          left.value * right.value * a.factors.values[k][a.index] * b.factors.values[k][b.index];
      plain += terms[k];
      if (terms[k] == 0) continue;
      top_scale = std::max(top_scale, left.exponent + right.exponent);
      top_product =
          std::max(top_product, left.exponent + right.exponent + a.factors.exponents[k][a.index] +
                                    b.factors.exponents[k][b.index]);
    }
  }
  if (!std::isfinite(plain)) return static_cast<std::uint32_t>(kF32Format.encode(plain));

  const int top_addend =
      addend == 0 ? kNoExponent : std::max(std::ilogb(addend), kF32Format.min_exponent());
  const int top = std::max(top_product, top_addend);
  if (!shape.has_nibbles())
    return cut_to_f32(cut(addend, top - kWindowBits) +
                      sum_of_cuts(terms, depth, 1, top - kWindowBits));
  // The 4-bit kinds keep a wider window, and cut sums of products and not each one.
  const int quantum = std::max(top - 39, top_scale - 35);
  return cut_to_f32(cut(addend, quantum) +
                    (top_addend > top_product
                         ? sum_of_cuts(terms, depth, 16, std::max(quantum, top_addend - 35))
                         : sum_of_cuts(terms, depth, shape.has_ue8m0_scales ? 16 : 4, quantum)));
}

}  // namespace sim
