#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sim::ptx {

enum class Class : std::uint8_t { predicate, bits, unsigned_integer, signed_integer, floating };

/// A PTX type. A packed one, such as f16x2, has two elements.
struct Type {
  std::string_view name;
  Class kind = Class::bits;
  int bits = 0;
  int elements = 1;

  [[nodiscard]] constexpr int bytes() const { return (bits + 7) / 8; }
  [[nodiscard]] constexpr bool is_float() const { return kind == Class::floating; }
  [[nodiscard]] constexpr bool is_signed() const { return kind == Class::signed_integer; }
  [[nodiscard]] constexpr std::string_view element_name() const {
    return elements == 1 ? name : name.substr(0, name.size() - 2);
  }
  friend constexpr bool operator==(const Type& a, const Type& b) { return a.name == b.name; }
};

inline constexpr Type kPred{"pred", Class::predicate, 1};
inline constexpr Type kB16{"b16", Class::bits, 16};
inline constexpr Type kB32{"b32", Class::bits, 32};
inline constexpr Type kB64{"b64", Class::bits, 64};
inline constexpr Type kB128{"b128", Class::bits, 128};
inline constexpr Type kF32{"f32", Class::floating, 32};
inline constexpr Type kF64{"f64", Class::floating, 64};

inline constexpr std::array kTypes{
    kPred,
    kB16,
    kB32,
    kB64,
    kB128,
    kF32,
    kF64,
    Type{"b8", Class::bits, 8},
    Type{"u8", Class::unsigned_integer, 8},
    Type{"u16", Class::unsigned_integer, 16},
    Type{"u32", Class::unsigned_integer, 32},
    Type{"u64", Class::unsigned_integer, 64},
    Type{"s8", Class::signed_integer, 8},
    Type{"s16", Class::signed_integer, 16},
    Type{"s32", Class::signed_integer, 32},
    Type{"s64", Class::signed_integer, 64},
    Type{"u16x2", Class::unsigned_integer, 32, 2},
    Type{"s16x2", Class::signed_integer, 32, 2},
    Type{"f16", Class::floating, 16},
    Type{"f16x2", Class::floating, 32, 2},
    Type{"bf16", Class::floating, 16},
    Type{"bf16x2", Class::floating, 32, 2},
    Type{"tf32", Class::floating, 32},
    Type{"f32x2", Class::floating, 64, 2},
    Type{"e4m3x2", Class::floating, 16, 2},
    Type{"e5m2x2", Class::floating, 16, 2},
    Type{"e2m3x2", Class::floating, 16, 2},
    Type{"e3m2x2", Class::floating, 16, 2},
    Type{"ue8m0x2", Class::floating, 16, 2},
    Type{"s2f6x2", Class::floating, 16, 2},
    Type{"e2m1x2", Class::floating, 8, 2},
};

constexpr std::optional<Type> find_type(std::string_view name) {
  for (const Type& type : kTypes) {
    if (type.name == name) return type;
  }
  return std::nullopt;
}

}  // namespace sim::ptx
