// What CuTe and its DSL print around a layout.

#include <algorithm>
#include <charconv>

#include <layout/tmem.hpp>

#include "terms.hpp"

namespace layout::detail {
namespace {

using Kind = Term::Kind;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

Term pointer(const Term& source, const ElementType& element) {
  return {.kind = Kind::pointer,
          .position = source.position,
          .value = {.offset_bits = element.bits,
                    .element_bits = element.bits,
                    .type = element.type,
                    .memory = Memory::other}};
}

// A TMEM address is `lane << 16 | column`. CuTe rotates an offset of less than a cell into its top
// bits, which so count bits within the cell.
void set_address(Term& pointer, std::uint64_t address, int bit = 0) {
  if (pointer.value.memory == Memory::tmem) {
    expect(address <= UINT32_MAX, pointer, "a TMEM address has 32 bits");
    pointer.value.start_bit =
        static_cast<std::int64_t>((address & 0xFFFFFF) * kColumnBits + (address >> 27));
  } else {
    pointer.number = static_cast<std::int64_t>(address & INT64_MAX >> 4) * 8 + bit;
  }
}

std::uint64_t to_number(std::string_view digits, int base, const Term& place) {
  std::uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  expect(error == std::errc{} && end == digits.data() + digits.size(), place,
         "expected an address, or 'unset'");
  return value;
}

// `smem_ptr[16b](0x7f00400)`, `tmem_[32b](0xLANE.COLUMN)` or `subptr[4b](0xBYTE.ELEMENT)`. Through
// `<<`, CuTe prints a TMEM address in decimal, and no other at all.
Term from_cute_pointer(const Term& term) {
  expect(term.name.ends_with("ptr") || term.name.ends_with("mem_"), term,
         "expected a pointer, such as smem_ptr");
  expect(term.number > 0 && term.number <= 128, term, "an element has 1 to 128 bits");
  Term result = pointer(term, {.bits = static_cast<int>(term.number)});
  if (term.name.starts_with("tmem")) result.value.memory = Memory::tmem;

  const Term& inside = term.parts[0];
  std::string_view text = inside.name;
  // `unset`, or a placeholder such as the SMEM_ADDR_A in CUTLASS's tutorials.
  if (text.empty() || is_letter(text[0]) || text == "(nil)") return result;
  const bool is_hex = text.starts_with("0x");
  text.remove_prefix(is_hex ? 2 : 0);
  const std::size_t dot = text.find('.');
  const std::uint64_t first =
      text.starts_with("(nil)") ? 0 : to_number(text.substr(0, dot), is_hex ? 16 : 10, inside);
  if (dot == std::string_view::npos) {
    set_address(result, first);
  } else if (result.value.memory == Memory::tmem) {
    const std::uint64_t column = to_number(text.substr(dot + 1), 16, inside);
    expect(first <= 0xFFFF && column <= 0xFFFF, inside, "a TMEM address has 32 bits");
    set_address(result, first << 16 | column);
  } else {
    const std::uint64_t index = to_number(text.substr(dot + 1), 10, inside);
    expect(index < 8, inside, "expected an element's index within its byte");
    set_address(result, first, static_cast<int>(index * term.number));
  }
  return result;
}

// `ptr<bf16, smem, align<1024>, S<3,4,3>>` at compile time, and `raw_ptr(0x400: bf16, smem, ...)`
// from cute.printf.
Term from_dsl_pointer(const Term& term, std::span<const Term> parts) {
  expect(!parts.empty(), term, "expected an element type");
  const bool has_address = parts[0].kind == Kind::strided;
  const Term& type = has_address ? parts[0].parts[1] : parts[0];
  const std::optional<ElementType> element = element_type(type.name);
  expect(element.has_value(), type, "expected an element type, such as bf16");
  Term result = pointer(term, element.value_or(ElementType{}));
  for (const Term& part : parts.subspan(1)) {
    if (is_swizzle(part)) {
      result.value.layout.swizzle = swizzle(part);
    } else {
      expect(is_one_of(part.name, {"generic", "gmem", "smem", "dsmem", "rmem", "tmem", "align"}),
             part, "expected an address space, an alignment or a swizzle");
      if (part.name == "tmem") result.value.memory = Memory::tmem;
    }
  }
  if (has_address) set_address(result, static_cast<std::uint64_t>(parts[0].parts[0].number));
  return result;
}

Term chain(Term left, Term right) {
  return {
      .kind = Kind::chain, .position = left.position, .parts = {std::move(left), std::move(right)}};
}

void lower_named_list(Term& term) {
  const std::string_view name = term.name;
  std::vector<Term>& parts = term.parts;
  if (is_one_of(name, {"ptr", "raw_ptr", "!cute.ptr"})) {
    term = from_dsl_pointer(term, parts);
  } else if (name == "!cute.memref" && !parts.empty()) {
    term = chain(from_dsl_pointer(term, std::span(parts).first(parts.size() - 1)), parts.back());
  } else if (parts.size() == 1 &&
             is_one_of(name, {"tensor", "!cute.layout", "!cute.composed_layout", "!cute.shape",
                              "!cute.tile", "!tt.tensordesc", "!cute.swizzle", "counting_iter",
                              "Layout", "Int", "C"})) {
    term = Term(parts[0]);
  } else if (term.kind == Kind::call) {
    return;
  } else if (is_one_of(name, {"Shape", "Stride", "tuple"})) {
    term.kind = Kind::tuple;
  } else if (name == "Layout" && parts.size() == 2) {
    term.kind = Kind::strided;
  } else if (name == "ComposedLayout" && parts.size() == 3) {
    term = chain(parts[0], chain(parts[1], parts[2]));
  } else if (name == "smem_ptr_flag_bits" && parts.size() == 1) {
    term = from_cute_pointer(
        {.position = term.position, .number = number(parts[0]), .name = "smem_ptr", .parts = {{}}});
  }
}

}  // namespace

void lower_cute_form(Term& term) {
  constexpr int kDescriptorUnitBits = 128;  // A descriptor holds its address in units of 16 bytes.
  if (term.kind == Kind::indexed) {
    term = from_cute_pointer(term);
  } else if (term.kind == Kind::angled || term.kind == Kind::call) {
    lower_named_list(term);
  } else if (term.kind == Kind::name && term.name == "DescriptorIterator") {
    term = pointer(term, {});
    term.value.offset_bits = kDescriptorUnitBits;
  } else if (term.kind == Kind::chain && term.parts[0].kind == Kind::address) {
    term.parts[0] = pointer(term, {});  // A plain C++ pointer, printed through `<<`.
  }
}

}  // namespace layout::detail
