#include "terms.hpp"

namespace layout::detail {
namespace {

using tcgen05::Type;

struct Spelling {
  std::string_view names;  // Folded, with a space on each side of each.
  ElementType element;
};

// MLIR's i8 has no sign, and Triton also keeps pairs of 4-bit floats in it, so it names no Type.
constexpr Spelling kSpellings[] = {
    {" fp32 f32 float32 float ", {32, Type::fp32}},
    {" tf32 tfloat32 ", {32, Type::tf32}},
    {" fp16 f16 float16 half ", {16, Type::fp16}},
    {" bf16 bfloat16 ", {16, Type::bf16}},
    {" e4m3 f8e4m3fn float8e4m3fn fp8e4nv floate4m3 ", {8, Type::e4m3}},
    {" e5m2 f8e5m2 float8e5m2 fp8e5 floate5m2 ", {8, Type::e5m2}},
    {" e2m3 f6e2m3fn float6e2m3fn ", {6, Type::e2m3}},
    {" e3m2 f6e3m2fn float6e3m2fn ", {6, Type::e3m2}},
    {" e2m1 f4e2m1fn float4e2m1fn floate2m1 ", {4, Type::e2m1}},
    {" s32 i32 int32 int ", {32, Type::s32}},
    {" s8 int8 ", {8, Type::s8}},
    {" u8 uint8 ", {8, Type::u8}},
    {" i128 ", {128}},
    {" fp64 f64 float64 double i64 int64 uint64 !tt.ptr ", {64}},
    {" u32 uint32 ", {32}},
    {" i16 int16 uint16 ", {16}},
    {" i8 fp8 f8e4m3 f8e8m0fnu float8e8m0fnu ", {8}},
    {" i4 fp4 ", {4}},
    {" i1 ", {1}},
};

}  // namespace

std::string folded(std::string_view name) {
  std::string result;
  for (const char c : name) {
    if (c != '_') result += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return result;
}

std::optional<ElementType> element_type(std::string_view name) {
  if (name.ends_with("_t")) name.remove_suffix(2);  // As in CUTLASS's half_t.
  const std::string word = ' ' + folded(name) + ' ';
  for (const auto& [names, element] : kSpellings) {
    if (names.find(word) != std::string_view::npos) return element;
  }
  return std::nullopt;
}

}  // namespace layout::detail
