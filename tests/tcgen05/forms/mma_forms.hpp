// Every MMA form but those with `.ashift`, whose effect no source settles.
#pragma once

#include <tcgen05/mma_spec.hpp>
#include <tcgen05/smem_descriptor.hpp>
#include <tcgen05/zero_column_mask.hpp>

#include "memories.hpp"

namespace forms {

// All that the instruction's text says. The rest is in its descriptor.
struct MmaForm {
  tcgen05::Kind kind;
  tcgen05::Scaling scaling;
  int ctas;
  bool weight_stationary, sparse, from_tmem;
  bool masked;  // By lanes, or under .ws by columns.
  int input_scale;
  int collector;  // discard, fill, use, lastuse
  int buffer;

  friend constexpr bool operator==(const MmaForm&, const MmaForm&) = default;
};

// The place of a form in the list of all combinations of its fields, of which some are legal.
inline constexpr int kMmaCombinations = 8 * 2 * 2 * 2 * 2 * 2 * 2 * 4 * 4;

constexpr MmaForm combination(int index) {
  using tcgen05::Kind, tcgen05::Scaling;
  const auto take = [&](int choices) {
    const int choice = index % choices;
    index /= choices;
    return choice;
  };
  constexpr Kind kFamilies[] = {Kind::f16,      Kind::tf32, Kind::f8f6f4,   Kind::i8,
                                Kind::mxf8f6f4, Kind::mxf4, Kind::mxf4nvf4, Kind::mxf4nvf4};
  const int family = take(8);
  return {.kind = kFamilies[family],
          .scaling = family < 4   ? Scaling::none
                     : family < 7 ? Scaling::ue8m0_per32
                                  : Scaling::ue4m3_per16,
          .ctas = 1 + take(2),
          .weight_stationary = take(2) == 1,
          .sparse = take(2) == 1,
          .from_tmem = take(2) == 1,
          .masked = take(2) == 1,
          .input_scale = 3 * take(2),
          .collector = take(4),
          .buffer = take(4)};
}

constexpr bool is_legal(const MmaForm& form) {
  const bool is_scaled = form.scaling != tcgen05::Scaling::none;
  if (form.weight_stationary) return form.ctas == 1 && !is_scaled && form.input_scale == 0;
  return form.buffer == 0 && !(is_scaled && form.masked) &&
         (form.input_scale == 0 || form.kind <= tcgen05::Kind::tf32);
}

struct MmaForms {
  static constexpr int kCount = 1024;
  MmaForm all[kCount];
};

inline constexpr MmaForms kMmaForms = [] {
  MmaForms forms{};
  int count = 0;
  for (int i = 0; i < kMmaCombinations; ++i) {
    if (is_legal(combination(i))) forms.all[count++] = combination(i);
  }
  return forms;
}();

// Where the operands are: columns of TMEM, and bytes of shared memory.
inline constexpr int kDColumns = 64, kAColumn = 64, kMetadataColumn = 72;
inline constexpr int kAScaleColumn = 80, kBScaleColumn = 88, kMmaColumns = 128;
inline constexpr int kAByte = 0, kBByte = 4096;

struct MmaOperands {
  std::uint32_t word;
  tcgen05::SmemDescriptor a, b;  // For a shared memory that begins at address 0.
  tcgen05::ZeroColumnMask zero_columns;
  std::uint32_t masked_lanes[8];
  bool accumulates;  // For the first form; a second always does.
};

// Issues one form, and then `second` unless it is -1. Both are places in kMmaForms.
void run_mmas(Memories& memories, const MmaOperands& operands, int first, int second);

}  // namespace forms
