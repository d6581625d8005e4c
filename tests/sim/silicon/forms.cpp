#include "sim/silicon/forms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string_view>

namespace silicon {
namespace {

using Words = std::initializer_list<std::string_view>;

int bits_of(std::string_view type) {
  if (type == "e4m3x2" || type == "e5m2x2") return 16;
  if (type.ends_with("x2") || type.ends_with("32")) return 32;
  return type.ends_with("64") ? 64 : 16;
}

Inputs inputs_of(std::string_view type) {
  if (type.starts_with("bf16")) return Inputs::bf16;
  if (type.starts_with("f16")) return Inputs::f16;
  if (type == "f32") return Inputs::f32;
  return type == "f64" ? Inputs::f64 : Inputs::integers;
}

class Catalogue {
 public:
  /// One statement, in which `@` stands for the type's width.
  void add(std::string_view opcode, std::string_view type, std::string_view operands) {
    std::string statement = fmt::format("{}.{} {}", opcode, type, operands);
    for (std::size_t at = 0; (at = statement.find('@')) != std::string::npos;)
      statement.replace(at, 1, std::to_string(bits_of(type)));
    forms.push_back({.name = statement, .inputs = inputs_of(type), .statements = statement + ";"});
  }

  void add(Words opcodes, Words types, std::string_view operands) {
    for (const auto opcode : opcodes) {
      for (const auto type : types) add(opcode, type, operands);
    }
  }

  void add_conversions(Words modifiers, Words results, Words sources) {
    for (const auto modifier : modifiers) {
      for (const auto result : results) {
        for (const auto source : sources)
          add(fmt::format("cvt{}.{}", modifier, result), source,
              fmt::format("r{}, a@", bits_of(result)));
      }
    }
  }

  std::vector<Form> forms;
};

constexpr std::string_view kUnary = "r@, a@";
constexpr std::string_view kBinary = "r@, a@, b@";
constexpr std::string_view kTernary = "r@, a@, b@, c@";

void add_integers(Catalogue& forms) {
  const Words all = {"s16", "u16", "s32", "u32", "s64", "u64"};
  const Words words = {"s32", "u32", "s64", "u64"};
  forms.add({"add", "sub", "mul.lo", "mul.hi", "min", "max"}, all, kBinary);
  forms.add({"mad.lo", "mad.hi", "sad"}, all, kTernary);
  for (const auto type : words) {  // The ISA leaves division by zero open.
    for (const auto* opcode : {"div", "rem"}) {
      const std::string name = fmt::format("{}.{}", opcode, type);
      forms.forms.push_back({name, Inputs::integers,
                             fmt::format("setp.ne.{0} p, b{1}, 0; @p {2} r{1}, a{1}, b{1};", type,
                                         bits_of(type), name)});
    }
  }
  forms.add({"abs", "neg"}, {"s16", "s32", "s64"}, kUnary);
  forms.add({"add.sat", "sub.sat", "min.relu", "max.relu"}, {"s32"}, kBinary);
  forms.add({"add", "min", "max"}, {"s16x2", "u16x2"}, kBinary);
  forms.add({"min.relu", "max.relu"}, {"s16x2"}, kBinary);
  forms.add({"mul.wide"}, {"s16", "u16"}, "r32, a16, b16");
  forms.add({"mad.wide"}, {"s32", "u32"}, "r64, a32, b32, c64");
  forms.add({"mul24.lo", "mul24.hi", "szext.clamp", "szext.wrap"}, {"s32", "u32"}, kBinary);
  forms.add({"mad24.lo", "dp4a.s32", "dp4a.u32", "dp2a.lo.s32", "dp2a.hi.u32"}, {"s32", "u32"},
            kTernary);
  forms.add({"vabsdiff2", "vabsdiff4"},
            {"u32.u32.u32", "s32.s32.s32", "u32.u32.u32.add", "s32.s32.u32.add"},
            "r32, a32, b32, c32");
  forms.add({"add.cc"}, {"u32", "u64"}, "r@, a@, b@; addc.u32 r32, c32, d32");
  forms.add({"sub.cc"}, {"u32", "u64"}, "r@, a@, b@; subc.u32 r32, c32, d32");
  forms.add({"mad.lo.cc"}, {"u32", "u64"}, "r@, a@, b@, c@; madc.hi.u@ r@, a@, b@, d@");
}

void add_bits(Catalogue& forms) {
  const Words bits = {"b16", "b32", "b64"};
  forms.add({"and", "or", "xor"}, bits, kBinary);
  forms.add({"not", "cnot"}, bits, kUnary);
  forms.add({"shl", "shr"}, bits, "r@, a@, b32");
  forms.add({"shr"}, {"s16", "s32", "s64"}, "r@, a@, b32");
  forms.add({"shf.l.wrap", "shf.l.clamp", "shf.r.wrap", "shf.r.clamp", "prmt"}, {"b32"}, kTernary);
  forms.add({"lop3"}, {"b32"}, "r32, a32, b32, c32, 0x6A");
  forms.add({"lop3.and", "lop3.or"}, {"b32"}, "r32|rp, a32, b32, d32, 0x80, p");
  forms.add({"prmt.b32"}, {"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"}, "r32, a32, b32, c32");
  forms.add({"and.b32 b32, b32, 31; shr.s32 c32, c32, 27; fns"}, {"b32"}, kTernary);
  forms.add({"popc", "clz"}, {"b32", "b64"}, "r32, a@");
  forms.add({"brev"}, {"b32", "b64"}, kUnary);
  forms.add({"bfind", "bfind.shiftamt"}, {"s32", "u32", "s64", "u64"}, "r32, a@");
  forms.add({"and.b32 b32, b32, 255; and.b32 c32, c32, 255; bfe"}, {"s32", "u32", "s64", "u64"},
            "r@, a@, b32, c32");
  forms.add({"and.b32 c32, c32, 255; and.b32 d32, d32, 255; bfi"}, {"b32", "b64"},
            "r@, a@, b@, c32, d32");
  forms.add({"bmsk.clamp", "bmsk.wrap"}, {"b32"}, kBinary);
  forms.add({"mov"}, {"b64"},
            "r64, {a16, b16, c16, d16}; mov.b32 {_, r16}, a32; mov.b64 {_, r32}, b64");
}

void add_floats(Catalogue& forms) {
  const Words halves = {"f16", "f16x2", "bf16", "bf16x2"};
  for (const auto* mode : {"rn", "rz", "rm", "rp", "rn.ftz", "rz.ftz"}) {
    for (const std::string_view type : {"f32", "f64"}) {
      if (type == "f64" && mode[2] != '\0') continue;
      for (const auto* opcode : {"add", "sub", "mul", "div"})
        forms.add(fmt::format("{}.{}", opcode, mode), type, kBinary);
      for (const auto* opcode : {"rcp", "sqrt"})
        forms.add(fmt::format("{}.{}", opcode, mode), type, kUnary);
      forms.add(fmt::format("fma.{}", mode), type, kTernary);
    }
  }
  forms.add({"add.sat", "mul.ftz.sat"}, {"f32", "f16", "f16x2"}, kBinary);
  forms.add({"add.rn", "sub.rn", "mul.rn", "min", "max", "max.NaN", "min.xorsign.abs"}, halves,
            kBinary);
  forms.add({"fma.rn", "fma.rn.relu"}, halves, kTernary);
  forms.add({"min", "max", "copysign"}, {"f32", "f64"}, kBinary);
  forms.add({"min.ftz", "max.NaN", "max.xorsign.abs"}, {"f32"}, kBinary);
  forms.add({"neg", "abs"}, {"f32", "f64", "f16x2", "bf16"}, kUnary);
  forms.add({"testp.finite", "testp.infinite", "testp.number", "testp.notanumber", "testp.normal",
             "testp.subnormal"},
            {"f32", "f64"}, "rp, a@");
}

// The bounds are the ISA's. An ulp is at most 2^-23 of an f32.
void add_approximations(Catalogue& forms) {
  const auto add = [&](std::string_view opcode, std::string_view type, Bound bound,
                       std::string_view operands = kUnary, std::string_view domain = "") {
    forms.add(opcode, type, operands);
    Form& form = forms.forms.back();
    form.bound = bound;
    if (!domain.empty()) form.statements = fmt::format("{} @p {}", domain, form.statements);
  };
  constexpr double kUlp = 0x1p-23;
  for (const std::string flush : {"", ".ftz"}) {
    add("rcp.approx" + flush, "f32", {.relative = kUlp});
    add("sqrt.approx" + flush, "f32", {.relative = kUlp});
    add("rsqrt.approx" + flush, "f32", {.relative = std::exp2(-22.9)});
    add("ex2.approx" + flush, "f32", {.relative = 2 * kUlp});
    add("lg2.approx" + flush, "f32", {.relative = 0x1p-22, .absolute = 0x1p-22});
    add("div.full" + flush, "f32", {.relative = 2 * kUlp}, kBinary);
    add("div.approx" + flush, "f32", {.relative = 2 * kUlp}, kBinary,
        "abs.f32 c32, b32; setp.ge.f32 p, c32, 0f00800000; setp.le.and.f32 p, c32, 0f7E800000, p;");
    for (const std::string opcode : {"sin.approx", "cos.approx"})
      add(opcode + flush, "f32", {.absolute = std::exp2(-20.5)}, kUnary,
          "abs.f32 c32, a32; setp.leu.f32 p, c32, 6.28;");
  }
  add("tanh.approx", "f32", {.relative = 0x1p-11});
  add("ex2.approx", "f16x2", {.relative = std::exp2(-9.9)});
  add("ex2.approx.ftz", "bf16x2", {.relative = 0x1p-7});
  add("tanh.approx", "f16x2", {.absolute = std::exp2(-10.987)});
  add("tanh.approx", "bf16x2", {.absolute = 0x1p-8});
}

void add_comparisons(Catalogue& forms) {
  forms.add({"setp.eq", "setp.ne", "setp.lt", "setp.le", "setp.gt", "setp.ge"},
            {"s16", "u32", "s64", "f32", "f64", "f16", "bf16"}, "rp, a@, b@");
  forms.add({"setp.lo", "setp.ls", "setp.hi", "setp.hs"}, {"u16", "u64"}, "rp, a@, b@");
  forms.add({"setp.equ", "setp.neu", "setp.ltu", "setp.leu", "setp.gtu", "setp.geu", "setp.num",
             "setp.nan", "setp.lt.ftz"},
            {"f32"}, "rp, a@, b@");
  forms.add({"setp.lt.and", "setp.ge.or", "setp.eq.xor"}, {"s32", "f16x2"},
            "p|rp, a@, b@, !p; selp.b32 r32, 1, 0, p");
  forms.add({"set.lt.u32", "set.ge.f32"}, {"s32", "f32", "f64"}, "r32, a@, b@");
  forms.add({"set.gt.f16x2", "set.eq.u32"}, {"f16x2"}, kBinary);
  forms.add({"selp"}, {"b16", "b32", "b64"}, "r@, a@, b@, p");
  forms.add({"slct.b64"}, {"s32", "f32"}, "r64, a64, b64, c32");
}

void add_conversions(Catalogue& forms) {
  const Words integers = {"s8", "u8", "s16", "u16", "s32", "u32", "s64", "u64"};
  const Words roundings = {".rn", ".rz", ".rm", ".rp"};
  const Words to_whole = {".rni", ".rzi", ".rmi", ".rpi"};
  forms.add_conversions({""}, integers, {"s8", "u16", "s32", "u64"});
  forms.add_conversions({".sat"}, {"s8", "u8", "s16", "u32"}, {"s32", "u64"});
  forms.add_conversions(roundings, {"f16", "f32", "f64"}, {"s32", "u32", "s64", "u64"});
  forms.add_conversions(to_whole, {"s16", "s32", "u32", "s64", "u64"}, {"f16", "f32", "f64"});
  forms.add_conversions(roundings, {"f16", "bf16"}, {"f32", "f64"});
  forms.add_conversions({".rn", ".rz", ".rm", ".rp", ".rn.ftz"}, {"f32"}, {"f64"});
  forms.add_conversions({""}, {"f32", "f64"}, {"f16", "bf16"});
  forms.add_conversions({"", ".ftz"}, {"f64"}, {"f32"});
  forms.add_conversions({".rni", ".rzi", ".rmi", ".rpi", ".sat"}, {"f32"}, {"f32"});
  forms.add_conversions(to_whole, {"f64"}, {"f64"});
  forms.add_conversions({".rna", ".rn", ".rz"}, {"tf32"}, {"f32"});
  forms.add_conversions({".rn.satfinite"}, {"e4m3x2", "e5m2x2"}, {"f16x2"});
  forms.add_conversions({".rn"}, {"f16x2"}, {"e4m3x2", "e5m2x2"});
  forms.add({"cvt.rn.f16x2", "cvt.rn.bf16x2", "cvt.rz.f16x2", "cvt.rn.relu.bf16x2",
             "cvt.rn.satfinite.f16x2"},
            {"f32"}, kBinary);
  forms.add({"cvt.rn.satfinite.e4m3x2", "cvt.rn.satfinite.relu.e5m2x2"}, {"f32"}, "r16, a32, b32");
  forms.add({"cvt.pack.sat.u16", "cvt.pack.sat.s16"}, {"s32"}, kBinary);
  for (const auto* narrow : {"u8", "s8", "u4", "s4", "u2", "s2"})
    forms.add(fmt::format("cvt.pack.sat.{}.s32", narrow), "b32", kTernary);
}

void add_collectives(Catalogue& forms) {
  forms.add({"shfl.sync.up", "shfl.sync.down", "shfl.sync.bfly", "shfl.sync.idx"}, {"b32"},
            "r32|rp, a32, b32, c32, -1");
  forms.add({"vote.sync.all", "vote.sync.any", "vote.sync.uni"}, {"pred"}, "rp, p, -1");
  forms.add({"vote.sync.ballot"}, {"b32"}, "r32, !p, -1");
  forms.add({"match.any.sync"}, {"b32", "b64"}, "r32, a@, -1");
  forms.add({"match.all.sync"}, {"b32", "b64"}, "r32|rp, c@, -1");
  forms.add({"redux.sync.add", "redux.sync.min", "redux.sync.max"}, {"s32", "u32"}, "r32, a32, -1");
  forms.add({"redux.sync.and", "redux.sync.or", "redux.sync.xor"}, {"b32"}, "r32, a32, -1");
  forms.add({"movmatrix.sync.aligned.m8n8.trans"}, {"b16"}, "r32, a32");
  forms.add({"elect"}, {"sync"}, "r32|rp, -1");
  forms.add({"bar.red.popc"}, {"u32"}, "r32, 1, p");
  forms.add({"bar.red.and", "bar.red.or"}, {"pred"}, "rp, 1, 128, !p");
}

void add_memory(Catalogue& forms) {
  for (const auto* place : {"global", "shared"}) {
    const std::string operands = fmt::format("r@, [{}], b@", place[0] == 'g' ? "cell" : "mine");
    const auto add = [&](Words operations, Words types, std::string_view more = "") {
      for (const auto operation : operations)
        forms.add({fmt::format("atom.{}.{}", place, operation)}, types,
                  operands + std::string(more));
    };
    add({"add"}, {"u32", "u64", "f32", "f64"});
    // Given the low half of a 64-bit register, the shared forms came out wrong on the card itself.
    forms.add({fmt::format("xor.b32 b32, b32, c32; atom.{}.add.noftz", place)}, {"f16x2", "bf16x2"},
              operands);
    add({"min", "max"}, {"s32", "u32", "s64"});
    add({"inc", "dec"}, {"u32"});
    add({"and", "or", "xor", "exch"}, {"b32", "b64"});
    add({"cas"}, {"b32", "b64"}, ", c@");
  }
  forms.add({"atom.global.add.noftz"}, {"f16", "bf16"}, "r16, [cell], b16");
  forms.add({"atom.global.cas"}, {"b16"}, "r16, [cell], b16, c16");
  forms.add({"red.global.add.v2"}, {"f32"}, "[cell], {b32, c32}");
  forms.add({"red.global.add.noftz.v4", "red.global.min.noftz.v4", "red.global.max.noftz.v4"},
            {"f16", "bf16"}, "[cell], {b16, c16, d16, a16}");
  forms.add({"ld.shared"}, {"s8", "u8", "s16", "u16", "s32", "u32"}, "r64, [mine+4]");
  forms.add({"st.shared.v4"}, {"b8", "b16"}, "[mine+8], {a16, b16, c16, d16}");
  forms.add({"ldmatrix.sync.aligned.m8n8.x2.shared", "ldmatrix.sync.aligned.m8n8.x2.trans.shared"},
            {"b16"}, "{r32, a32}, [mine]; cvt.u64.u32 r64, a32");
  forms.add({"stmatrix.sync.aligned.m8n8.x4.shared", "stmatrix.sync.aligned.m8n8.x4.trans.shared"},
            {"b16"}, "[mine], {a32, b32, c32, d32}");
  forms.add({"cp.async.ca.shared"}, {"global"}, "[mine+8], [cell], 8, 5; cp.async.wait_all");
}

}  // namespace

std::vector<Form> all_forms() {
  Catalogue forms;
  for (const auto add : {add_integers, add_bits, add_floats, add_approximations, add_comparisons,
                         add_conversions, add_collectives, add_memory})
    add(forms);
  std::ranges::move(matrix_forms(), std::back_inserter(forms.forms));
  std::ranges::move(copy_forms(), std::back_inserter(forms.forms));
  return forms.forms;
}

}  // namespace silicon
