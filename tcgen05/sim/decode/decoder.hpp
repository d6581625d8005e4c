#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sim/decode/program_builder.hpp"
#include "sim/machine/memory_access.hpp"
#include "sim/numerics/float_format.hpp"

namespace sim {

/// Turns one instruction into ops. Its decoding function takes each modifier that it honours, adds
/// operands in the order that its action expects, and emits. Any modifier or operand left over
/// makes the instruction unsupported, so nothing is ever ignored by accident.
class Decoder {
 public:
  Decoder(FunctionContext& context, const ptx::Instruction& instruction, std::string_view opcode);

  bool take(std::string_view modifier);
  /// The index of the one of these that is present.
  std::optional<int> take_any(std::initializer_list<std::string_view> modifiers);
  /// The same, for a choice that must be made.
  int take_one(std::initializer_list<std::string_view> modifiers);
  /// The rest of the first modifier that begins with `prefix`.
  std::optional<std::string_view> take_prefixed(std::string_view prefix);
  std::optional<ptx::Type> take_optional_type();
  ptx::Type take_type();
  Space take_space();
  int take_vector();
  std::optional<Rounding> take_rounding();
  /// Takes the semantics and the scope. `order` has the instruction's defaults for both.
  MemoryOrder take_ordering(MemoryOrder order = {});
  Caching take_caching();
  /// Takes the hints that only steer caches. Returns whether a cache-policy operand follows.
  bool take_cache_hints();
  /// 1 or 2; 0 if it is not given.
  int take_cta_group();

  [[nodiscard]] bool has_operand() const { return next_ < instruction_.operands.size(); }
  [[nodiscard]] std::size_t operands_left() const { return instruction_.operands.size() - next_; }
  [[nodiscard]] const ptx::Operand& peek() const;
  const ptx::Operand& next();
  /// The next operand's parts if it is a list or a pair, or else itself.
  std::span<const ptx::Operand> next_parts();
  std::int64_t next_immediate();

  // Each of these adds an operand to the op being built, and returns its index there.
  // `at_least` admits a register that is wider than the type, as ld, st and cvt do.
  enum class Width : std::uint8_t { exactly, at_least };
  int read(const ptx::Operand& operand, const ptx::Type& type, Width width = Width::exactly);
  int write(const ptx::Operand& operand, const ptx::Type& type, Width width = Width::exactly);
  int read(const ptx::Type& type) { return read(next(), type); }
  int write(const ptx::Type& type) { return write(next(), type); }
  int read(Arg arg);
  int write(Arg arg);
  int modify(const ptx::Operand& operand, const ptx::Type& type);
  int literal(std::uint64_t bits, const ptx::Type& type = ptx::kB32);
  /// Adds the base of `[base + offset]`, or of the first part of `[base + offset, ...]`.
  AddressOperand address(const ptx::Operand& operand, Space space);
  AddressOperand address(Space space) { return address(next(), space); }
  /// Adds the 32-bit value of `[base + offset]`.
  int tmem_address();
  /// Adds both results of `a|b`, or of a lone `a` and a sink.
  void write_pair(const ptx::Type& first, const ptx::Type& second);

  Op& emit(Action action, Convergence convergence = Convergence::none);

  [[noreturn]] void refuse(std::string_view reason) const;
  void require(bool holds, std::string_view reason) const {
    if (!holds) refuse(reason);
  }
  void require_all_taken() const;

  [[nodiscard]] FunctionContext& context() const { return context_; }
  [[nodiscard]] int scope() const { return instruction_.scope; }
  [[nodiscard]] int arch() const { return context_.builder.module().arch(); }

 private:
  Arg value_of(const ptx::Operand& operand, const ptx::Type& type);
  Arg address_constant(const Symbol& symbol, std::int64_t offset, std::uint8_t slots);
  Arg sized(Arg arg, const ptx::Type& type, Width width) const;
  /// Emits an op that computes a new register from `source`, ahead of the op being built.
  Arg derive(Arg source, Action action, const ptx::Type& type = ptx::kB32);
  /// A variable's address in its own state space.
  Arg address_of_variable(const Symbol& symbol, std::int64_t offset, std::uint8_t slots);

  FunctionContext& context_;
  const ptx::Instruction& instruction_;
  std::vector<std::string_view> modifiers_;
  std::vector<Arg> args_;
  std::size_t next_ = 0;
};

/// Appends an instruction's ops. One that cannot be decoded becomes an op that says so if it is
/// reached.
void decode_instruction(FunctionContext& context, const ptx::Instruction& instruction);

}  // namespace sim
