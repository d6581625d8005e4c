#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "sim/memory/global_memory.hpp"
#include "sim/program/program.hpp"

namespace sim {

inline constexpr std::uint64_t kDefaultRecursionBytes = std::uint64_t{16} * 1024;

class Decoder;

/// An opcode, which may span several dotted words, and the function that decodes it.
using InstructionEntry = std::pair<std::string_view, void (*)(Decoder&)>;
/// Finds the entry for a mnemonic, or throws Unsupported.
using InstructionLookup = InstructionEntry (*)(std::string_view mnemonic);

/// PTX on the device: its variables have memory, and its kernels are decoded when first asked for.
class Module {
 public:
  Module(ptx::Module syntax, GlobalMemory& memory, int arch, InstructionLookup lookup);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  [[nodiscard]] const ptx::Module& syntax() const { return syntax_; }
  [[nodiscard]] int arch() const { return arch_; }

  [[nodiscard]] InstructionEntry find_instruction(std::string_view mnemonic) const {
    return lookup_(mnemonic);
  }

  /// Null if the module has no such kernel.
  const Program* kernel(std::string_view name);
  /// A `.global` or `.const` variable's storage.
  [[nodiscard]] std::optional<std::span<std::byte>> variable(std::string_view name) const;
  /// The functions whose address is in a variable, as in a virtual table, or is taken by any code.
  const std::vector<const ptx::Function*>& pointed_to();

  /// The stack that a kernel gets for recursion.
  [[nodiscard]] std::uint64_t recursion_bytes() const { return recursion_bytes_; }
  void raise_recursion_bytes(std::uint64_t bytes);

 private:
  std::uint64_t initial_value(const ptx::Operand& value, const ptx::Type& type);

  ptx::Module syntax_;
  GlobalMemory& memory_;
  int arch_;
  InstructionLookup lookup_;
  std::map<std::string_view, std::span<std::byte>> variables_;
  std::vector<const ptx::Function*> pointed_to_;
  bool has_searched_code_ = false;
  std::uint64_t recursion_bytes_ = kDefaultRecursionBytes;
  std::map<std::string_view, Program> kernels_;
};

/// The bits of a literal, as an operand or initial value of `type`.
std::uint64_t literal_bits(const ptx::Operand& literal, const ptx::Type& type);

}  // namespace sim
