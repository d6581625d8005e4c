#include "sim/numerics/scaled_product.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>

#include "sim/numerics/simd.hpp"

namespace sim {
namespace {

// Four columns are worked on at once. An exponent is held as its power of two, and 0 is none.
constexpr int kColumns = 4;
template <class T>
using Columns [[gnu::vector_size(kColumns * sizeof(T))]] = T;
using Doubles = Columns<double>;
using Words = Columns<std::int64_t>;

constexpr std::int16_t kNoExponent = -1000;
constexpr int kFractionBits = 52;
constexpr std::int64_t kBias = 1023;

template <class T>
Columns<T> load_columns(const T* from) {
  Columns<T> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}

Doubles each(const auto& of) { return Doubles{of(0), of(1), of(2), of(3)}; }
auto larger(auto a, auto b) { return a > b ? a : b; }
Doubles magnitude(Doubles value) { return larger(value, -value); }

Doubles cut(Doubles value, Doubles quantum) {
  quantum = larger(quantum, Doubles{} + 0x1p-1000);
  value *= std::bit_cast<Doubles>((2 * kBias << kFractionBits) - std::bit_cast<Words>(quantum));
  for (int i = 0; i < kColumns; ++i) value[i] = std::trunc(value[i]);
  return value * quantum;
}

struct Scale {
  double value;
  double exponent;
};
using Scales = std::array<Scale, 256>;

Scales all_scales(bool are_ue8m0) {
  Scales scales{};
  for (int code = 0; code < std::ssize(scales); ++code) {
    const int exponent = are_ue8m0 ? code - 127 : larger(code >> 3 & 15, 1) - kE4m3Format.bias();
    const double power = std::ldexp(1, exponent);
    const double value = !are_ue8m0 ? kE4m3Format.decode(code & 0x7F) : code == 0xFF ? NAN : power;
    scales[code] = {.value = value, .exponent = value == 0 ? 0 : power};
  }
  return scales;
}

// Products that the hardware adds exactly before it cuts anything.
struct Group {
  Doubles sum;
  Doubles top;  // Of its nonzero products.
  Doubles scale;
};

Doubles sum_with_ue4m3(std::span<const Group> groups, Doubles addend, Doubles top_addend,
                       const Group& all) {
  Doubles in_fours = addend;
  for (std::size_t i = 0; i < groups.size(); i += 4)
    in_fours += cut(groups[i].sum + groups[i + 1].sum + groups[i + 2].sum + groups[i + 3].sum,
                    top_addend * 0x1p-35);
  const Words is_small = top_addend < all.top;
  if ((is_small[0] | is_small[1] | is_small[2] | is_small[3]) == 0) return in_fours;
  const Doubles quantum = larger(all.top * 0x1p-39, all.scale * 0x1p-35);
  Doubles total = cut(addend, quantum);
  for (const Group& group : groups) total += cut(group.sum, quantum);
  return is_small ? total : in_fours;
}

Doubles sum_with_ue8m0(std::span<const Group> groups, Doubles addend, Doubles top_addend,
                       const Group& all) {
  const Doubles quantum = larger(larger(all.top, top_addend) * 0x1p-39, all.scale * 0x1p-35);
  Doubles total = cut(addend, quantum);
  Doubles without_tiny = total;
  for (const Group& group : groups) {
    const Doubles term =
        cut(group.sum, top_addend >= group.top ? larger(quantum, top_addend * 0x1p-35) : quantum);
    total += term;
    without_tiny += group.scale == all.scale || magnitude(term) >= 0x1p-174 ? term : 0;
  }
  return magnitude(total) >= 0x1p-149 && magnitude(total) < 0x1p-126 ? without_tiny : total;
}

Doubles sum_of_bytes(std::span<const Group> products, Doubles addend, Doubles top_addend,
                     const Group& all) {
  const Doubles quantum = larger(all.top, top_addend) / (1 << kWindowBits);
  Doubles total = cut(addend, quantum);
  for (const Group& product : products) total += cut(product.sum, quantum);
  return total;
}

// A float holds a group's sum exactly, since it has one product of bytes or a few of nibbles.
template <int kDepth>
Group group_of(const RowProduct& product, int column, int first, Doubles scale, Doubles exponent) {
  Columns<float> sum{};
  auto top = Columns<std::int16_t>{} + kNoExponent;
  for (int k = first; k < first + kDepth; ++k) {
    sum += product.a.values[k][product.row] * load_columns(&product.b.values[k][column]);
    top = larger(
        top, product.a.exponents[k][product.row] + load_columns(&product.b.exponents[k][column]));
  }
  const Words tops{top[0], top[1], top[2], top[3]};
  exponent = tops == kNoExponent ? 0 : exponent;
  return {.sum = Doubles{sum[0], sum[1], sum[2], sum[3]} * scale,
          .top = exponent * std::bit_cast<Doubles>((tops + kBias) << kFractionBits),
          .scale = exponent};
}

// Dropping the bits that a float lacks is enough, unless the sum is outside the normal range.
std::uint32_t to_f32(double sum) {
  if (std::abs(sum) < 0x1p-126 || std::abs(sum) >= 0x1p128) return cut_to_f32(sum);
  constexpr std::uint64_t kKept = ~std::uint64_t{0} << (kFractionBits - kF32Format.fraction_bits);
  return std::bit_cast<std::uint32_t>(
      static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) & kKept)));
}

template <int kGroupDepth, auto kSum>
void add_groups(const RowProduct& product, const MmaShape& shape, std::uint64_t a_scales,
                const std::uint64_t* b_scales, std::uint32_t* sums) {
  static const std::array<Scales, 2> tables{all_scales(false), all_scales(true)};
  const Scales& scales = tables[shape.has_ue8m0_scales ? 1 : 0];
  const int per_block = product.depth / shape.scales / kGroupDepth;
  for (int at = 0; at < product.count; at += kColumns) {
    Group groups[32];
    Group all{};
    int count = 0;
    for (int block = 0; block < shape.scales; ++block) {
      const Scale left = scales[a_scales >> 8 * block & 0xFF];
      const auto right = [&](int i) { return scales[b_scales[at + i] >> 8 * block & 0xFF]; };
      const Doubles scale = left.value * each([&](int i) { return right(i).value; });
      const Doubles exponent = left.exponent * each([&](int i) { return right(i).exponent; });
      for (const int end = count + per_block; count < end; ++count) {
        const Group& group = groups[count] = group_of<kGroupDepth>(
            product, product.first + at, count * kGroupDepth, scale, exponent);
        all = {.sum = all.sum + group.sum,
               .top = larger(all.top, group.top),
               .scale = larger(all.scale, group.scale)};
      }
    }
    const Doubles addend = each([&](int i) { return double{std::bit_cast<float>(sums[at + i])}; });
    const auto power =
        std::bit_cast<Doubles>(std::bit_cast<Words>(addend) & 0x7FFL << kFractionBits);
    const Doubles top_addend = addend == 0 ? 0 : larger(power, Doubles{} + 0x1p-126);
    const Doubles total = kSum(std::span(groups, count), addend, top_addend, all);
    const Doubles plain = all.sum + addend;
    for (int i = 0; i < kColumns; ++i)
      sums[at + i] = std::isfinite(plain[i]) ? to_f32(total[i]) : kF32Format.encode(plain[i]);
  }
}

SIM_WIDE_VECTORS void call_with_wide_vectors(const auto& work) { work(); }

}  // namespace

void add_scaled(const RowProduct& product, const MmaShape& shape, std::uint64_t a_scales,
                const std::uint64_t* b_scales, std::uint32_t* sums) {
  const auto work = [&] {
    if (!shape.has_nibbles())
      return add_groups<1, sum_of_bytes>(product, shape, a_scales, b_scales, sums);
    if (shape.has_ue8m0_scales)
      return add_groups<16, sum_with_ue8m0>(product, shape, a_scales, b_scales, sums);
    add_groups<4, sum_with_ue4m3>(product, shape, a_scales, b_scales, sums);
  };
  has_wide_vectors() ? call_with_wide_vectors(work) : work();
}

}  // namespace sim
