#include "mma_problem.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include <tcgen05/instruction_descriptor.hpp>

namespace forms {
namespace {

using namespace tcgen05;

struct Number {
  std::uint32_t bits;
  double value;
};

int exponent_bits(Type type) {
  switch (type) {
    case Type::fp16:
    case Type::e5m2: return 5;
    case Type::e4m3: return 4;
    case Type::e3m2: return 3;
    case Type::e2m3:
    case Type::e2m1: return 2;
    default: return 8;
  }
}

// Finite values only. A tf32 product ignores the low 13 bits.
double value_of(Type type, std::uint32_t bits) {
  if (type == Type::s32) return static_cast<std::int32_t>(bits);
  if (type == Type::s8) return static_cast<std::int8_t>(bits);
  if (type == Type::u8) return bits;
  if (type == Type::tf32) bits &= ~0x1FFFU;
  const int fraction_bits = bits_of(type) - 1 - exponent_bits(type);
  const int exponent = static_cast<int>(bits >> fraction_bits) & ((1 << exponent_bits(type)) - 1);
  const int bias = (1 << (exponent_bits(type) - 1)) - 1;
  const double significand =
      (bits & ((1U << fraction_bits) - 1)) + (exponent == 0 ? 0 : 1U << fraction_bits);
  const double magnitude = std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  return (bits >> (bits_of(type) - 1) & 1) != 0 ? -magnitude : magnitude;
}

// Any value of a narrow or an integer type, and of the others one from 1/4 to 4 in magnitude.
Number random_number(Type type, std::mt19937& engine) {
  std::uint32_t bits = engine() >> (32 - bits_of(type));
  if (const int width = exponent_bits(type); type < Type::s32 && width > 3)
    set_bits(&bits, bits_of(type) - 1 - width, width, (1 << (width - 1)) - 3 + engine() % 4);
  return {.bits = bits, .value = value_of(type, bits)};
}

constexpr int kMostRows = 320;  // Of B: 256, and a column shift.
constexpr int kMostSparseRows = 192;

}  // namespace

MmaProblem::MmaProblem(const MmaForm& form, unsigned seed)
    : form_(form), engine_(seed), memories_(form.ctas, kMmaColumns, engine_) {
  spec_ = {.cta_group = static_cast<CtaGroup>(form.ctas),
           .sparse = form.sparse,
           .weight_stationary = form.weight_stationary,
           .scaling = form.scaling,
           .kind = form.kind};
  choose_types();
  choose_shape();
  choose_masks();
  operands_.word = encode(spec_);
  operands_.accumulates = form.input_scale != 0 || pick(4) != 0;
  lay_out_a();
  lay_out_b();
  if (form.scaling != Scaling::none) lay_out_scales();
  lay_out_d();
}

// No source places a 6-bit value in TMEM, so A has such types only in shared memory.
void MmaProblem::choose_types() {
  const auto narrow = [&](bool has_6_bits) {
    return has_6_bits ? pick({Type::e4m3, Type::e5m2, Type::e2m1, Type::e2m3, Type::e3m2})
                      : pick({Type::e4m3, Type::e5m2, Type::e2m1});
  };
  const Kind kind = form_.kind;
  k_ = (kind == Kind::tf32   ? 8
        : kind == Kind::f16  ? 16
        : kind >= Kind::mxf4 ? 64
                             : 32)
       << int{form_.sparse};
  if (kind == Kind::f16) {
    spec_.a = spec_.b = pick({Type::fp16, Type::bf16});
  } else if (kind == Kind::i8) {
    spec_.a = pick({Type::s8, Type::u8}), spec_.b = pick({Type::s8, Type::u8});
    spec_.d = Type::s32;
    spec_.saturate = pick({false, true});
  } else if (kind == Kind::f8f6f4 || kind == Kind::mxf8f6f4) {
    spec_.a = narrow(!form_.from_tmem), spec_.b = narrow(true);
  } else {
    spec_.a = spec_.b = kind == Kind::tf32 ? Type::tf32 : Type::e2m1;
  }
  if (spec_.a == Type::fp16 || kind == Kind::f8f6f4) spec_.d = pick({Type::fp32, Type::fp16});
  if (kind != Kind::i8) spec_.negate_a = pick({false, true}), spec_.negate_b = pick({false, true});
  if (form_.sparse && kind <= Kind::tf32) spec_.sparsity_selector = pick(2);
  if (kind == Kind::mxf4nvf4 && form_.scaling == Scaling::ue4m3_per16)
    spec_.scaling = pick({Scaling::ue4m3_per16, Scaling::ue8m0_per16});
}

// Leaves out the shapes for which no source gives the layout of A or of its metadata.
void MmaProblem::choose_shape() {
  const bool is_scaled = form_.scaling != Scaling::none;
  if (form_.weight_stationary) {
    rows_ = form_.from_tmem ? 128 : pick({32, 64, 128});
    spec_.n = std::min(form_.sparse ? 128 : 256, pick({64, kDColumns * 128 / rows_}));
  } else {
    rows_ = form_.sparse || (is_scaled && form_.ctas == 1) ? 128 : pick({64, 128});
    spec_.n = is_scaled && rows_ == 64 ? 64
              : form_.ctas == 2        ? pick({32, 64})
                                       : pick({8, 24, 48, 64});
  }
  spec_.m = rows_ * form_.ctas;
  const auto major = [&](Type type, bool is_allowed) {
    const bool transposes = is_allowed && (bits_of(type) == 8 || bits_of(type) == 16);
    return transposes ? pick({Major::k, Major::mn}) : Major::k;
  };
  spec_.a_major = major(spec_.a, !form_.from_tmem);
  spec_.b_major = major(spec_.b, spec_.n % 16 == 0);
  if (is_scaled) {
    const int scales = form_.kind == Kind::mxf8f6f4            ? 1
                       : form_.scaling == Scaling::ue8m0_per32 ? 2
                                                               : 4;
    spec_.a_scale_id = scales * pick(4 / scales), spec_.b_scale_id = scales * pick(4 / scales);
  }
}

void MmaProblem::choose_masks() {
  if (!form_.masked) return;
  if (!form_.weight_stationary) {
    for (std::uint32_t& word : operands_.masked_lanes) word = engine_();
    return;
  }
  pattern_ = {.zeroed = 1 + pick(5), .used = 1 + pick(9), .shift = pick(17)};
  for (int part = 0; part < 4; ++part) {
    pattern_.zeros_first[part] = pick({false, true});
    pattern_.skipped[part] = pick(pattern_.zeros_first[part] ? pattern_.zeroed : pattern_.used);
  }
  spec_.max_shift = 16;
  operands_.zero_columns = ZeroColumnMask::encode(pattern_);
}

// Writes a random element of an unswizzled operand, and returns its value.
double MmaProblem::put_shared(bool is_a, int cta, int row, int k) {
  const Type type = is_a ? spec_.a : spec_.b;
  const bool is_k_major = (is_a ? spec_.a_major : spec_.b_major) == Major::k;
  const int width = bits_of(type);
  const int per_piece = width < 8 && form_.kind < Kind::mxf4 ? 16 : 128 / width;  // Of 16 bytes.
  const int room = is_a ? 128 : form_.sparse ? kMostSparseRows : kMostRows;
  const std::uint32_t lbo = is_k_major ? 16 * room : 128 * room / per_piece;
  const std::uint32_t start = is_a ? kAByte : kBByte;
  (is_a ? operands_.a : operands_.b) =
      SmemDescriptor::encode({.start = start, .leading_offset = lbo, .stride_offset = 128});

  const int piece = is_k_major ? row / 8 * 128 + row % 8 * 16 + k / per_piece * lbo
                               : row / per_piece * 128 + k / 8 * lbo + k % 8 * 16;
  const Number number = random_number(type, engine_);
  set_bits(memories_.shared(cta, start + piece), (is_k_major ? k : row) % per_piece * width, width,
           number.bits);
  return number.value;
}

// Chooses the four bits for one group of a row, and writes every copy of them.
int MmaProblem::put_metadata(int row, int group) {
  const int code = form_.kind == Kind::tf32
                       ? pick({0b0100, 0b1110})
                       : pick({0b0100, 0b1000, 0b1100, 0b1001, 0b1101, 0b0110, 0b1110});
  const int r = row % rows_;
  const bool is_wide = form_.kind <= Kind::tf32;
  const int lane = is_wide ? r / 16 * 16 + group / 4 * 8 + r % 8 : r;
  const int bit = is_wide ? r / 8 % 2 * 16 + group % 4 * 4 : 4 * group;
  for (int copy = lane; copy < 128; copy += rows_)
    set_bits(&memories_.cell(row / rows_, copy, kMetadataColumn + spec_.sparsity_selector), bit, 4,
             code);
  return code;
}

void MmaProblem::lay_out_a() {
  const int stored = k_ >> int{form_.sparse};
  const int per_group = form_.kind == Kind::tf32 ? 1 : form_.kind >= Kind::mxf4 ? 4 : 2;
  a_.assign(spec_.m, std::vector<double>(k_));
  for (int row = 0; row < spec_.m; ++row) {
    for (int i = 0, code = 0; i < stored; ++i) {
      int k = i;
      if (form_.sparse) {
        // A code holds two indices of quarters of its group, one for each half of what is stored.
        if (i % per_group == 0) code = put_metadata(row, i / per_group);
        const int quarter = code >> (i % per_group * 2 / per_group * 2) & 3;
        k = i / per_group * 2 * per_group + quarter * per_group / 2 + (per_group == 4 ? i % 2 : 0);
      }
      if (!form_.from_tmem) {
        a_[row][k] = put_shared(true, row / rows_, row % rows_, i);
        continue;
      }
      const Number number = random_number(spec_.a, engine_);
      const int slot = 256 / stored;
      const int shift = bits_of(spec_.a) < slot ? 2 : 0;  // e2m1 lies in bits 2 to 5 of its byte.
      for (const int column : {0, spec_.n - 1}) {         // A pair with M = 128 has each row twice.
        const Place place = place_of(row, column);
        set_bits(&memories_.cell(place.cta, place.lane, kAColumn), i * slot, slot,
                 number.bits << shift);
      }
      a_[row][k] = number.value;
    }
  }
}

void MmaProblem::lay_out_b() {
  const int per_cta = spec_.n / form_.ctas;
  b_.assign(spec_.n, std::vector<double>(k_));
  for (int row = 0; row < spec_.n; ++row) {
    for (int k = 0; k < k_; ++k) {
      const double value = put_shared(false, row / per_cta, row % per_cta + pattern_.shift, k);
      b_[row][k] = is_zeroed(row) ? 0 : value;
    }
  }
}

bool MmaProblem::is_zeroed(int column) const {
  if (pattern_.zeroed == 0) return false;
  const int part_width = spec_.n * rows_ / 128;
  const int part = column / part_width;
  const int at = (column % part_width + pattern_.skipped[part]) % (pattern_.zeroed + pattern_.used);
  return pattern_.zeros_first[part] ? at < pattern_.zeroed : at >= pattern_.used;
}

// Writes copies of a random scale 32 lanes apart, in one CTA or with -1 in all. Returns its value.
double MmaProblem::put_scale(int cta, int first_lane, int copies, int column, int byte) {
  const int exponent = pick(4) - 2;
  const std::uint32_t ue4m3 = (exponent + 7) << 3 | pick(8);
  const bool is_ue4m3 = spec_.scaling == Scaling::ue4m3_per16;
  for (int each = 0; each < form_.ctas; ++each) {
    for (int copy = 0; copy < copies && (cta == each || cta == -1); ++copy)
      set_bits(&memories_.cell(each, first_lane + 32 * copy, column), 8 * byte, 8,
               is_ue4m3 ? ue4m3 : 127 + exponent);
  }
  return is_ue4m3 ? value_of(Type::e4m3, ue4m3) : std::ldexp(1.0, exponent);
}

void MmaProblem::lay_out_scales() {
  const int count = form_.kind == Kind::mxf8f6f4            ? 1
                    : form_.scaling == Scaling::ue8m0_per32 ? 2
                                                            : 4;
  for (int j = 0; j < count; ++j) {
    const auto apply = [&](std::vector<double>& row, double scale) {
      for (int k = j * k_ / count; k < (j + 1) * k_ / count; ++k) row[k] *= scale;
    };
    for (int row = 0; row < spec_.m; ++row)
      apply(a_[row], put_scale(row / rows_, row % 32, 4, kAScaleColumn + row % rows_ / 32,
                               spec_.a_scale_id + j));
    const int width = spec_.n * rows_ / 128;
    for (int row = 0; row < spec_.n; ++row) {
      apply(b_[row], put_scale(-1, row % 32 + row / width * 64, rows_ / 32,
                               kBScaleColumn + row % width / 32, spec_.b_scale_id + j));
    }
  }
}

// Some integers start near an end of their range, so that they wrap or saturate.
void MmaProblem::lay_out_d() {
  for (int i = 0; i < spec_.m * spec_.n; ++i) {
    const auto [cta, lane, column] = place_of(i / spec_.n, i % spec_.n);
    const bool is_extreme = spec_.d == Type::s32 && pick(2) == 0;
    memories_.cell(cta, lane, column) =
        is_extreme ? 0x7FFF'0000U + pick(0x2'0000) : random_number(spec_.d, engine_).bits;
  }
}

MmaProblem::Place MmaProblem::place_of(int row, int column) const {
  const int r = row % rows_;
  if (spec_.m == 64 && !form_.weight_stationary)
    return {.cta = 0, .lane = r % 16 + r / 16 * 32, .column = column};
  const int width = spec_.n * rows_ / 128;
  return {.cta = row / rows_, .lane = r + column / width * rows_, .column = column % width};
}

double MmaProblem::value_in(std::uint32_t cell) const {
  return spec_.d == Type::fp32 ? std::bit_cast<float>(cell) : value_of(spec_.d, cell);
}

std::string MmaProblem::fault_in(Memories after, int times) {
  const double sign = spec_.negate_a == spec_.negate_b ? 1 : -1;
  const double precision = spec_.d == Type::s32 ? 0 : spec_.d == Type::fp16 ? 0x1p-10 : 0x1p-20;
  for (int i = 0; i < spec_.m * spec_.n; ++i) {
    const int row = i / spec_.n;
    const auto [cta, lane, column] = place_of(row, i % spec_.n);
    if ((operands_.masked_lanes[4 * cta + lane / 32] >> lane % 32 & 1) != 0) continue;
    double product = 0;
    double magnitude = 0;
    for (int k = 0; k < k_; ++k) {
      product += sign * a_[row][k] * b_[i % spec_.n][k];
      magnitude += std::abs(a_[row][k] * b_[i % spec_.n][k]);
    }
    const std::uint32_t before = memories_.cell(cta, lane, column);
    double sum = operands_.accumulates ? value_in(before) : 0;
    double allowed = 0;
    for (int time = 0; time < times; ++time) {
      allowed += precision * (std::abs(sum) + magnitude);
      sum = std::ldexp(sum, -form_.input_scale) + product;
      if (spec_.saturate) sum = std::clamp(sum, -0x1p31, 0x1p31 - 1);
    }
    if (spec_.d == Type::s32) sum = static_cast<std::int32_t>(static_cast<std::int64_t>(sum));
    const double result = value_in(std::exchange(after.cell(cta, lane, column), before));
    if (!(std::abs(result - sum) <= allowed)) {
      return "D(" + std::to_string(row) + ", " + std::to_string(i % spec_.n) + ") is " +
             std::to_string(result) + ", not " + std::to_string(sum);
    }
  }
  return after.tmem == memories_.tmem ? "" : "a cell changed that is masked or not D's";
}

}  // namespace forms
