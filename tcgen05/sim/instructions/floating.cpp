#include <algorithm>
#include <cfenv>
#include <cmath>

#include "sim/decode/lanewise.hpp"
#include "sim/instructions/fast_f32.hpp"
#include "sim/instructions/instruction_set.hpp"

namespace sim {
namespace {

using std::uint32_t;
using std::uint64_t;

enum class Formula : std::uint8_t {
  add,
  sub,
  mul,
  fma,
  div,
  rcp,
  sqrt,
  rsqrt,
  sin,
  cos,
  lg2,
  ex2,
  tanh,
  min,
  max,
  neg,
  abs
};

constexpr int source_count(Formula formula) {
  using enum Formula;
  if (formula == fma) return 3;
  return formula == add || formula == sub || formula == mul || formula == div || formula == min ||
                 formula == max
             ? 2
             : 1;
}

// In double precision, which is exact enough to round once more to any narrower type.
// The `.approx` forms are computed as well as the exact ones, which is within their bounds.
double compute(Formula formula, double a, double b, double c) {
  switch (formula) {
    case Formula::add: return a + b;
    case Formula::sub: return a - b;
    case Formula::mul: return a * b;
    case Formula::fma: return std::fma(a, b, c);
    case Formula::div: return a / b;
    case Formula::rcp: return 1 / a;
    case Formula::sqrt: return std::sqrt(a);
    case Formula::rsqrt: return 1 / std::sqrt(a);
    case Formula::sin: return std::sin(a);
    case Formula::cos: return std::cos(a);
    case Formula::lg2: return std::log2(a);
    case Formula::ex2: return std::exp2(a);
    case Formula::tanh: return std::tanh(a);
    case Formula::min: return extreme(false, a, b);
    case Formula::max: return extreme(true, a, b);
    case Formula::neg: return -a;
    case Formula::abs: return std::abs(a);
  }
  return 0;
}

double compute_f64(Formula formula, double a, double b, double c, Rounding rounding) {
  if (rounding == Rounding::nearest_even) return compute(formula, a, b, c);
  constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD, FE_TONEAREST};
  // Volatile, or the compiler may move the arithmetic past a change of mode.
  const volatile double held[] = {a, b, c};
  std::fesetround(kModes[static_cast<int>(rounding)]);
  const volatile double result = compute(formula, held[0], held[1], held[2]);
  std::fesetround(FE_TONEAREST);
  return result;
}

// The slow path, which handles every operation and modifier one lane at a time.
struct Form {
  Formula formula;
  FloatFormat format;
  int elements;
  int sources;
  Rounding rounding;
  bool ftz;
  bool sat;
  bool relu;
  bool nan_wins;
  bool by_magnitude;
  bool xorsign;
  std::optional<FloatFormat> narrow;  // In mixed precision, the type of all sources but the last.

  uint64_t operator()(const Sources& packed) const {
    uint64_t result = 0;
    for (int i = 0; i < elements; ++i) {
      const int shift = i * format.bits();
      const auto input = [&](int source) {
        if (narrow && source < sources - 1)
          return narrow->decode(extend(packed[source], 16, false));
        const uint64_t code = extend(packed[source] >> shift, format.bits(), false);
        return format.decode(ftz ? format.flushed(code) : code);
      };
      const double exact = limit(evaluate(input(0), input(1), input(2)));
      const uint64_t code =
          format.encode(is_flushed_product(exact) ? std::copysign(0.0, exact) : exact, rounding);
      result |= (ftz ? format.flushed(code) : code) << shift;
    }
    return result;
  }

  // A product is flushed unless it is normal at full precision, even if a subnormal would round up.
  [[nodiscard]] bool is_flushed_product(double exact) const {
    if (!ftz || (formula != Formula::mul && formula != Formula::fma)) return false;
    return std::abs(format.decode(format.encode(2 * exact, rounding))) <
           std::ldexp(2.0, format.min_exponent());
  }

  [[nodiscard]] double evaluate(double a, double b, double c) const {
    if (formula == Formula::min || formula == Formula::max)
      return evaluate_extreme(a, b, sources == 3 ? c : b);
    if (format == kF64Format) return evaluate_f64(a, b, c);
    if (formula == Formula::add) return sum_for_rounding(a, b, rounding);
    if (formula == Formula::sub) return sum_for_rounding(a, -b, rounding);
    return formula == Formula::fma ? sum_for_rounding(a * b, c, rounding)
                                   : compute(formula, a, b, c);
  }

  // A NaN passes through unchanged. The ISA does not say which of several; these are Hopper's
  // choices.
  [[nodiscard]] double evaluate_f64(double a, double b, double c) const {
    for (const double operand :
         formula == Formula::div ? std::array{a, b, c} : std::array{b, c, a}) {
      if (std::isnan(operand)) return operand;
    }
    return compute_f64(formula, a, b, c, rounding);
  }

  [[nodiscard]] double evaluate_extreme(double a, double b, double c) const {
    if (nan_wins && (std::isnan(a) || std::isnan(b) || std::isnan(c))) return NAN;
    const auto seen = [&](double value) { return by_magnitude ? std::abs(value) : value; };
    const double result = compute(formula, compute(formula, seen(a), seen(b), 0), seen(c), 0);
    return xorsign && std::signbit(a) != std::signbit(b) ? -result : result;
  }

  [[nodiscard]] double limit(double value) const {
    if (sat) return value > 0 ? std::min(value, 1.0) : 0.0;
    return relu && value <= 0 ? 0.0 : value;
  }

  [[nodiscard]] bool is_plain_f32() const {
    return format == kF32Format && rounding == Rounding::nearest_even && !sat && !nan_wins &&
           !by_magnitude && !narrow;
  }
};

template <Formula kFormula>
float compute_f32(float a, float b, float c, bool ftz) {
  using enum Formula;
  if constexpr (kFormula == add) return a + b;
  if constexpr (kFormula == sub) return a - b;
  if constexpr (kFormula == mul || kFormula == fma) {
    const auto product = [&](float scale) {
      return kFormula == mul ? scale * a * b : std::fma(scale * a, b, scale * c);
    };
    // Twice the result shows whether it is tiny at full precision; see is_flushed_product().
    const float result = product(1);
    return ftz && std::abs(product(2)) < 2 * std::numeric_limits<float>::min() ? result * 0
                                                                               : result;
  }
  if constexpr (kFormula == ex2) return f32::exp2(a);
  return f32::extreme<kFormula == max>(f32::extreme<kFormula == max>(a, b), c);
}

// An f32x2 register is 64 floats in a row, so one loop serves both widths.
template <Formula kFormula>
Action fast_f32(const Form& form) {
  return Action::vectorized(
      [mask = f32::subnormal_mask(form.ftz), elements = form.elements](Warp& warp, const Op& op) {
        const auto source = [&](std::size_t i) {
          return warp.cells<uint32_t>(op.args[std::min(i, op.args.size() - 1)]);
        };
        const uint32_t* a = source(1);
        const uint32_t* b = source(2);
        const uint32_t* c = source(3);
        uint32_t* destination = warp.cells<uint32_t>(op.args[0]);
        for (int first = 0; first < elements * kWarpLanes; first += kWarpLanes) {
          uint32_t results[kWarpLanes];
          for (int i = 0; i < kWarpLanes; ++i) {
            const int at = first + i;
            results[i] =
                f32::output(compute_f32<kFormula>(f32::input(a[at], mask), f32::input(b[at], mask),
                                                  f32::input(c[at], mask), mask == f32::kSign),
                            mask);
          }
          if (warp.active() == kAllLanes) {
            for (int i = 0; i < kWarpLanes; ++i) destination[first + i] = results[i];
            continue;
          }
          for (int i = 0; i < kWarpLanes; ++i) {
            if ((warp.active() & lane_bit((first + i) / elements)) != 0)
              destination[first + i] = results[i];
          }
        }
      });
}

Form take_form(Decoder& decoder, Formula formula) {
  const ptx::Type type = decoder.take_type();
  const bool is_extreme = formula == Formula::min || formula == Formula::max;
  decoder.require(type.bits >= 16 && type.name != "tf32", "its type is not modelled");
  decoder.take_any({"approx", "full"});
  const bool may_mix = type == ptx::kF32 && (formula == Formula::add || formula == Formula::sub ||
                                             formula == Formula::fma);
  const auto narrow = may_mix ? decoder.take_any({"f16", "bf16"}) : std::nullopt;
  decoder.require(!narrow || decoder.arch() >= 100, "mixed precision needs sm_100");
  const Form form{
      .formula = formula,
      .format = float_format(type.element_name()),
      .elements = type.elements,
      .sources = is_extreme && decoder.operands_left() == 4 ? 3 : source_count(formula),
      .rounding = decoder.take_rounding().value_or(Rounding::nearest_even),
      .ftz = decoder.take("ftz"),
      .sat = decoder.take("sat"),
      .relu = decoder.take("relu"),
      .nan_wins = is_extreme && decoder.take("NaN"),
      .by_magnitude = is_extreme && decoder.take("abs"),
      .xorsign = is_extreme && decoder.take("xorsign"),
      .narrow = narrow ? std::optional(*narrow == 0 ? kF16Format : kBf16Format) : std::nullopt};
  add_operands(decoder, type, form.sources);
  return form;
}

void emit_general(Decoder& decoder, const Form& form) { decoder.emit(each_lane(form)); }

template <Formula kFormula>
void decode_rare(Decoder& decoder) {
  emit_general(decoder, take_form(decoder, kFormula));
}

template <Formula kFormula>
void decode_frequent(Decoder& decoder) {
  const Form form = take_form(decoder, kFormula);
  if (form.is_plain_f32()) {
    decoder.emit(fast_f32<kFormula>(form));
  } else {
    emit_general(decoder, form);
  }
}

void decode_copysign(Decoder& decoder) {
  const ptx::Type type = decoder.take_type();
  add_operands(decoder, type, 2);
  decoder.emit(each_lane([sign = float_format(type.name).sign_bit()](const Sources& s) {
    return (s[0] & sign) | (s[1] & ~sign);
  }));
}

void decode_testp(Decoder& decoder) {
  const int test =
      decoder.take_one({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const ptx::Type type = decoder.take_type();
  decoder.write(ptx::kPred);
  decoder.read(type);
  decoder.emit(each_lane([test, format = float_format(type.name)](const Sources& s) {
    const double value = format.decode(s[0]);
    const bool subnormal = format.flushed(s[0]) != s[0];
    const bool answers[] = {std::isfinite(value),
                            std::isinf(value),
                            !std::isnan(value),
                            std::isnan(value),
                            std::isfinite(value) && !subnormal,
                            subnormal};
    return answers[test];
  }));
}

}  // namespace

InstructionGroup float_instructions() {
  using enum Formula;
  return {
      {"add", decode_frequent<add>}, {"sub", decode_frequent<sub>}, {"mul", decode_frequent<mul>},
      {"fma", decode_frequent<fma>}, {"mad", decode_frequent<fma>}, {"ex2", decode_frequent<ex2>},
      {"min", decode_frequent<min>}, {"max", decode_frequent<max>}, {"div", decode_rare<div>},
      {"rcp", decode_rare<rcp>},     {"sqrt", decode_rare<sqrt>},   {"rsqrt", decode_rare<rsqrt>},
      {"sin", decode_rare<sin>},     {"cos", decode_rare<cos>},     {"lg2", decode_rare<lg2>},
      {"tanh", decode_rare<tanh>},   {"neg", decode_rare<neg>},     {"abs", decode_rare<abs>},
      {"copysign", decode_copysign}, {"testp", decode_testp},
  };
}

}  // namespace sim
