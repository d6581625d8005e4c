// The forms of mma.sync, wmma and wgmma.

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

#include "sim/silicon/forms.hpp"

namespace silicon {
namespace {

using std::string;
using std::string_view;
using Forms = std::vector<Form>;

constexpr int kDense = -1;  // In the place of a sparsity selector.

constexpr string_view kSumsFromInputs =
    "mov.b64 {s0, s1}, a64; mov.b64 {s2, s3}, b64; mov.b64 {s4, s5}, c64; mov.b64 {s6, s7}, d64;";
constexpr string_view kKeepSums =
    "bar.sync 0; st.shared.v4.b32 [mine], {s0, s1, s2, s3};"
    "st.shared.v4.b32 [mine+16], {s4, s5, s6, s7};";
constexpr string_view kBeforeWgmma = "fence.proxy.async; bar.sync 0; wgmma.fence.sync.aligned;";
constexpr string_view kAfterWgmma =
    "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";

bool has(string_view types, string_view part) { return types.find(part) != string_view::npos; }
bool is_fp8(string_view types) { return has(types, "e4m3") || has(types, "e5m2"); }

Inputs matrix_inputs_of(string_view types) {
  if (has(types, "bf16")) return Inputs::bf16;
  if (has(types, "tf32")) return Inputs::f32;
  if (has(types, "f16") || is_fp8(types)) return Inputs::f16;
  if (has(types, "f64")) return Inputs::f64;
  return has(types, "f32") ? Inputs::f32 : Inputs::integers;
}

// Of an element of A or B.
int element_bits_of(string_view types) {
  if (is_fp8(types) || matrix_inputs_of(types) == Inputs::integers) return 8;
  return has(types, "f64") ? 64 : has(types, "tf32") ? 32 : 16;
}

string list(string_view name, int first, int count) {
  string names;
  for (int i = first; i < first + count; ++i) names += fmt::format(",{}{}", name, i % 8);
  return fmt::format("{{{}}}", names.substr(1));
}

// Most sums of random fp8 values have a NaN, so every other CTA clears their top exponent bit.
string make_finite(string_view types) {
  if (!is_fp8(types)) return "";
  string statements = "and.b32 r32, index, 128; setp.ne.u32 rp, r32, 0;";
  for (int i = 0; i < 4; ++i) {
    statements += fmt::format(
        "@rp and.b64 {0}64, {0}64, 0xBFBFBFBFBFBFBFBF; st.shared.b64 [mine+{1}], {0}64;", "abcd"[i],
        8 * i);
  }
  return statements;
}

// Fills `places` with random metadata, picked from eight valid bytes.
string make_metadata(string_view types, bool is_ordered) {
  const string_view bytes = has(types, "tf32") ? "0x444EE4EE, 0xEE44E44E"
                            : is_ordered       ? "0x84C9DE48, 0x9CED4ED8"
                                               : "0x81C6DB42, 0x93E74ED8";
  return fmt::format(
      ".reg .b32 places; mul.hi.u32 places, index, 0x9E3779B9; mul.lo.u32 places, places, 40503;"
      "and.b32 places, places, 0x7777; prmt.b32 places, {}, places;",
      bytes);
}

// Two chained products of a warp's inputs, the first from zero.
void add_mma(Forms& forms, int rows, int depth, string_view types, int selector = kDense,
             bool is_ordered = true) {
  const int bits = element_bits_of(types);
  const bool on_doubles = bits == 64;
  const int word_bits = std::max(bits, 32);
  const bool is_sparse = selector != kDense;
  const string name = fmt::format("mma{}.sync.aligned.m{}n8k{}.row.col.{}",
                                  !is_sparse   ? ""
                                  : is_ordered ? ".sp::ordered_metadata"
                                               : ".sp",
                                  rows, depth, types);
  const string sums = list("s", 0, types.starts_with("f16") ? 2 : rows / 4);
  string statements = fmt::format(".reg .b{} x<8>, s<4>;", word_bits) + make_finite(types);
  if (is_sparse) statements += make_metadata(types, is_ordered);
  for (int i = 0; i < 4; ++i) {
    statements += fmt::format("mov.b{} s{}, 0;", word_bits, i);
    statements += fmt::format(fmt::runtime(on_doubles ? "mov.b64 x{0}, {2}64; neg.f64 x{1}, {2}64;"
                                                      : "mov.b64 {{x{0}, x{1}}}, {2}64;"),
                              i, 4 + (i + 1) % 4, "abcd"[i]);
  }
  const int per_eight_rows = depth * bits / word_bits / 4;
  for (const int first : {0, 3}) {
    statements += fmt::format("{0} {1}, {2}, {3}, {1}{4};", name, sums,
                              list("x", first, rows / 8 * per_eight_rows / (is_sparse ? 2 : 1)),
                              list("x", 2 * first + 5, per_eight_rows),
                              is_sparse ? fmt::format(", places, {}", selector) : "");
  }
  for (int i = 0; i < 4; ++i) {
    // The ISA does not say which NaN a sum of doubles keeps.
    if (on_doubles)
      statements += fmt::format("setp.nan.f64 p, s{0}, s{0}; @p mov.b64 s{0}, -1;", i);
    statements += fmt::format("st.shared.b{} [mine+{}], s{};", word_bits, 8 * i, i);
  }
  forms.push_back(
      {.name = name, .inputs = matrix_inputs_of(types), .statements = std::move(statements)});
}

void add_mmas(Forms& forms) {
  for (const int depth : {8, 16}) {
    add_mma(forms, 16, depth, "f32.f16.f16.f32");
    add_mma(forms, 16, depth, "f16.f16.f16.f16");
    add_mma(forms, 16, depth, "f32.bf16.bf16.f32");
    add_mma(forms, 16, depth / 2, "f32.tf32.tf32.f32");
    add_mma(forms, depth, 16, "s32.u8.s8.s32");
  }
  add_mma(forms, 16, 32, "satfinite.s32.s8.u8.s32");
  add_mma(forms, 8, 4, "f64.f64.f64.f64");
  for (const int depth : {4, 8, 16}) add_mma(forms, 16, depth, "f64.f64.f64.f64");
  for (const int depth : {16, 32}) {
    for (const auto* types : {"f32.e4m3.e4m3.f32", "f32.e5m2.e4m3.f32", "f16.e4m3.e5m2.f16"})
      add_mma(forms, 16, depth, types);
    add_mma(forms, 16, depth, "f32.f16.f16.f32", depth == 16 ? 3 : 1);
    add_mma(forms, 16, depth, "f16.f16.f16.f16", 0);
    add_mma(forms, 16, depth, "f32.bf16.bf16.f32", 1, false);
    add_mma(forms, 16, depth / 2, "f32.tf32.tf32.f32", depth == 16 ? 2 : 1);
    add_mma(forms, 16, 2 * depth, "s32.u8.s8.s32", depth == 16 ? 1 : 0);
  }
  add_mma(forms, 16, 64, "f32.e4m3.e5m2.f32", 0);
}

// Each warp loads overlapping matrices from its own part of `shared`. The
// result is what the fragment's registers hold.
void add_wmma(Forms& forms, int m, int n, int k, string_view type, string_view d, string_view c,
              string_view orders) {
  const int bits = element_bits_of(type);
  const string shape = fmt::format("m{}n{}k{}", m, n, k);
  const auto operand = [&](string_view name, int rows) {
    return list(name, 0, type == "f16" ? 8 : rows * k * bits / 1024);
  };
  const auto sums = [](string_view name, string_view sum) {
    return list(name, 0, sum == "f16" ? 4 : 8);
  };
  const auto load = [&](char matrix, string_view order, string_view element,
                        const string& registers, int offset) {
    return fmt::format("wmma.load.{}.sync.aligned.{}.{}.shared.{} {}, [at+{}], 32;", matrix, order,
                       shape, element, registers, offset);
  };
  const string name = fmt::format("wmma.mma.sync.aligned.{}.{}.{}{}.{}", orders, shape, d,
                                  type == "f16" ? "" : fmt::format(".{0}.{0}", type), c);
  forms.push_back(
      {.name = name,
       .inputs = matrix_inputs_of(type),
       .statements = fmt::format(
           ".reg .b32 x<8>, y<8>, z<8>, s<8>, at; {} and.b32 at, thread, 96; mov.u32 r32, shared;"
           "mad.lo.u32 at, at, 32, r32; mov.b32 r32, 0; {} {} {} {} {}, {}, {}, {}; {}",
           kSumsFromInputs, load('a', orders.substr(0, 3), type, operand("x", m), 0),
           load('b', orders.substr(4), type, operand("y", n), 512),
           load('c', orders.substr(0, 3), c, sums("z", c), 1024), name, sums("s", d),
           operand("x", m), operand("y", n), sums("z", c), kKeepSums)});
}

void add_wmmas(Forms& forms) {
  for (const auto& [m, n] : {std::pair(16, 16), {32, 8}, {8, 32}}) {
    add_wmma(forms, m, n, 16, "f16", "f32", "f32", "row.col");
    add_wmma(forms, m, n, 16, "f16", "f16", "f16", "col.row");
    add_wmma(forms, m, n, 16, "bf16", "f32", "f32", "row.row");
    add_wmma(forms, m, n, 16, "s8", "s32", "s32", "col.col");
    add_wmma(forms, m, n, 16, "u8", "s32", "s32", "row.row");
  }
  add_wmma(forms, 16, 16, 16, "f16", "f16", "f32", "row.col");
  add_wmma(forms, 16, 16, 16, "f16", "f32", "f16", "row.col");
  for (const auto* orders : {"row.col", "col.row"})
    add_wmma(forms, 16, 16, 8, "tf32", "f32", "f32", orders);
}

// Two chained 64 x 16 products over the CTA's inputs, with overlapping operands.
void add_wgmma(Forms& forms, string_view type, std::uint64_t swizzle, bool transposed,
               bool a_in_registers, int selector = kDense) {
  const int bits = element_bits_of(type);
  const bool is_sparse = selector != kDense;
  string options = "1, -1";
  if (bits == 16)
    options += fmt::format(fmt::runtime(a_in_registers ? ", {0:d}" : ", {0:d}, {0:d}"), transposed);
  const string mma =
      fmt::format("wgmma.mma_async{0}.sync.aligned.m64n16k{1}.f32.{2}.{2} {3}, {4}, b_at{5}",
                  is_sparse ? ".sp" : "", (is_sparse ? 512 : 256) / bits, type, list("s", 0, 8),
                  a_in_registers ? "{a32, b32, c32, d32}" : "a_at",
                  is_sparse ? fmt::format(", places, {}", selector) : "");
  const std::uint64_t descriptor =
      swizzle << 62 | std::uint64_t{256 / 16} << 32 | std::uint64_t{512 / 16} << 16;
  forms.push_back({.name = fmt::format(
                       "wgmma.{} swizzle {}{}{}{}", type, swizzle, transposed ? " transposed" : "",
                       a_in_registers ? " registers" : "", is_sparse ? " sparse" : ""),
                   .inputs = matrix_inputs_of(type),
                   .statements = fmt::format(
                       ".reg .b32 s<8>; .reg .b64 a_at, b_at; {0} {1} mov.u64 a_at, shared;"
                       "shr.u64 a_at, a_at, 4; or.b64 a_at, a_at, {2:#x}; add.u64 b_at, a_at, 64;"
                       "{3} {4}, 0, {5}; add.u64 b_at, b_at, 64; {4}, 1, {5}; {6} {7}",
                       make_finite(type), is_sparse ? make_metadata(type, true) : "", descriptor,
                       kBeforeWgmma, mma, options, kAfterWgmma, kKeepSums)});
}

// One product that is added to the inputs themselves.
void add_wgmma_sums(Forms& forms, string_view types, int selector = kDense) {
  const int bits = element_bits_of(types);
  const bool is_sparse = selector != kDense;
  const string_view options = bits == 16 ? ", 1, 1, 0, 0" : is_fp8(types) ? ", 1, 1" : "";
  forms.push_back(
      {.name = fmt::format("wgmma.{}{}", types, is_sparse ? " sparse" : ""),
       .inputs = matrix_inputs_of(types),
       .statements = fmt::format(
           ".reg .b32 s<8>; .reg .b64 at; {} {} mov.u64 at, shared; shr.u64 at, at, 4;"
           "or.b64 at, at, 0x1000200000; {} {} wgmma.mma_async{}.sync.aligned.m64n16k{}.{} {}, at, "
           "at{}, 1{}; {} {}",
           make_finite(types), is_sparse ? make_metadata(types, true) : "", kSumsFromInputs,
           kBeforeWgmma, is_sparse ? ".sp" : "", (is_sparse ? 512 : 256) / bits, types,
           list("s", 0, types.starts_with("f16") ? 4 : 8),
           is_sparse ? fmt::format(", places, {}", selector) : "", options, kAfterWgmma,
           kKeepSums)});
}

void add_wgmmas(Forms& forms) {
  for (const string_view type : {"bf16", "f16", "tf32"}) {
    for (std::uint64_t swizzle = 0; swizzle < 4; ++swizzle) {
      add_wgmma(forms, type, swizzle, false, swizzle % 2 == 1);
      if (type != "tf32") add_wgmma(forms, type, swizzle, true, type == "f16");
    }
  }
  for (const auto* types : {"f16.f16.f16", "s32.s8.s8", "s32.u8.s8", "satfinite.s32.s8.u8",
                            "satfinite.s32.u8.u8", "f32.e4m3.e5m2", "f16.e5m2.e4m3"})
    add_wgmma_sums(forms, types);
  for (const auto* type : {"e4m3", "e5m2"}) {
    add_wgmma(forms, type, 0, false, false);
    add_wgmma(forms, type, 1, false, true);
  }
  for (std::uint64_t swizzle = 0; swizzle < 3; ++swizzle) {
    add_wgmma(forms, "bf16", swizzle, false, swizzle == 1, swizzle == 2 ? 1 : 0);
    add_wgmma(forms, "f16", swizzle, true, false, 1);
  }
  add_wgmma(forms, "tf32", 1, false, true, 1);
  add_wgmma(forms, "e4m3", 1, false, false, 0);
  for (const auto* types : {"f16.f16.f16", "s32.u8.s8"}) add_wgmma_sums(forms, types, 0);
}

}  // namespace

std::vector<Form> matrix_forms() {
  Forms forms;
  for (const auto add : {add_mmas, add_wmmas, add_wgmmas}) add(forms);
  return forms;
}

}  // namespace silicon
