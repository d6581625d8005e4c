#include "sim/numerics/scaled_product.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>

namespace sim {
namespace {

constexpr int kNoExponent = -1000;

double power_of_two(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(std::max(exponent, -1000) + 1023) << 52);
}

struct Scale {
  double value;
  int exponent;
};

Scale scale_of(const MmaShape& shape, std::uint64_t bytes, int block) {
  const auto code = static_cast<int>(bytes >> 8 * block & 0xFF);
  if (shape.has_ue8m0_scales)
    return {.value = code == 0xFF ? NAN : power_of_two(code - 127), .exponent = code - 127};
  return {.value = kE4m3Format.decode(code & 0x7F),
          .exponent = std::max(code >> 3 & 15, 1) - kE4m3Format.bias()};
}

double cut(double value, int exponent) {
  return std::trunc(value * power_of_two(-std::max(exponent, -1000))) * power_of_two(exponent);
}

// Products that the hardware adds exactly before it cuts anything.
struct Group {
  double sum = 0;
  int top = kNoExponent;  // Of its nonzero products.
  int scale = kNoExponent;
};

constexpr int kGroupDepth = 16;

double sum_with_ue4m3(std::span<const Group> groups, double addend, int top_addend,
                      const Group& all) {
  if (top_addend < all.top) {
    const int quantum = std::max(all.top - 39, all.scale - 35);
    double total = cut(addend, quantum);
    for (const Group& group : groups) total += cut(group.sum, quantum);
    return total;
  }
  double total = addend;
  for (std::size_t i = 0; i < groups.size(); i += 4)
    total += cut(groups[i].sum + groups[i + 1].sum + groups[i + 2].sum + groups[i + 3].sum,
                 top_addend - 35);
  return total;
}

double sum_with_ue8m0(std::span<const Group> groups, double addend, int top_addend,
                      const Group& all) {
  const int quantum = std::max(std::max(all.top, top_addend) - 39, all.scale - 35);
  double total = cut(addend, quantum);
  double without_tiny = total;
  for (const Group& group : groups) {
    const double term =
        cut(group.sum, top_addend >= group.top ? std::max(quantum, top_addend - 35) : quantum);
    total += term;
    if (group.scale == all.scale || std::abs(term) >= 0x1p-174) without_tiny += term;
  }
  const bool is_subnormal = std::abs(total) >= 0x1p-149 && std::abs(total) < 0x1p-126;
  return is_subnormal ? without_tiny : total;
}

}  // namespace

std::uint32_t scaled_sum(const MmaShape& shape, const ScaledRow& a, const ScaledRow& b,
                         std::uint32_t old) {
  const int depth = shape.depth();
  const int per_group = !shape.has_nibbles() ? 1 : shape.has_ue8m0_scales ? kGroupDepth : 4;
  Group storage[32];
  const std::span<Group> groups(storage, depth / per_group);
  Group all;
  Group* group = storage;
  for (int block = 0, k = 0; block < shape.scales; ++block) {
    const Scale left = scale_of(shape, a.scales, block);
    const Scale right = scale_of(shape, b.scales, block);
    const double scale = left.value * right.value;
    for (const int end = (block + 1) * depth / shape.scales; k < end; ++group) {
      int top = kNoExponent;
      for (const int last = k + per_group; k < last; ++k) {
        group->sum += double{a.factors.values[k][a.index]} * b.factors.values[k][b.index];
        top = std::max(top, a.factors.exponents[k][a.index] + b.factors.exponents[k][b.index]);
      }
      group->sum *= scale;
      all.sum += group->sum;
      if (top == kNoExponent || scale == 0) continue;
      group->scale = left.exponent + right.exponent;
      group->top = group->scale + top;
      all.top = std::max(all.top, group->top);
      all.scale = std::max(all.scale, group->scale);
    }
  }
  const double addend = std::bit_cast<float>(old);
  if (!std::isfinite(all.sum + addend))
    return static_cast<std::uint32_t>(kF32Format.encode(all.sum + addend));

  const int top_addend =
      addend == 0 ? kNoExponent : std::max(std::ilogb(addend), kF32Format.min_exponent());
  if (shape.has_nibbles()) {
    return cut_to_f32((shape.has_ue8m0_scales ? sum_with_ue8m0 : sum_with_ue4m3)(groups, addend,
                                                                                 top_addend, all));
  }
  const int quantum = std::max(all.top, top_addend) - kWindowBits;
  double total = cut(addend, quantum);
  for (const Group& product : groups) total += cut(product.sum, quantum);
  return cut_to_f32(total);
}

}  // namespace sim
