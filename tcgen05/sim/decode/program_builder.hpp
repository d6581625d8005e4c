#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>

#include "sim/decode/module.hpp"
#include "sim/program/call_stack.hpp"

namespace sim {

/// Where a variable lives. In shared memory the address lacks the CTA's rank, and in local
/// memory it counts from the frame's base.
struct Symbol {
  Space space = Space::global;
  std::uint64_t address = 0;
  bool is_dynamic_shared = false;  // Then `address` counts from the dynamic part's start.
};

/// Decodes a kernel and the functions that it reaches, and lays out their memory.
class ProgramBuilder {
 public:
  ProgramBuilder(Module& module, const ptx::Function& entry);
  Program build() &&;

  [[nodiscard]] const Module& module() const { return module_; }
  Program& program() { return program_; }

  /// A slot whose value is fixed when a warp starts. Equal keys share a slot.
  Arg constant(const std::string& key, std::uint8_t slots,
               std::function<std::uint64_t(const Warp&, int)> value);
  /// Gives a variable its place, on first use.
  Symbol place(const ptx::Variable& variable);
  /// The frame of the function that is being decoded.
  [[nodiscard]] const Frame& frame() const { return *frame_; }
  /// Notes that it may call another, which is then decoded too.
  void include(const ptx::Function& function);
  /// The same for every function that a pointer can reach.
  void include_pointed_to();

 private:
  void decode(const ptx::Function& function);
  Storage place_local(Frame& frame, const ptx::Variable& variable);

  Module& module_;
  Program program_;
  Frame* frame_;
  CallGraph calls_;
  std::unordered_map<std::string, Arg> constants_;
  std::map<const ptx::Variable*, Symbol> symbols_;
  std::deque<const ptx::Function*> undecoded_;
  std::deque<ptx::Body> bodies_;  // Kept, since symbols_ points into them.
  std::uint64_t dynamic_alignment_ = 16;
};

/// The names and ops of the function being decoded.
class FunctionContext {
 public:
  FunctionContext(ProgramBuilder& owner, const ptx::Function& declaration,
                  const ptx::Body& definition)
      : builder(owner), function(declaration), body(definition) {}

  std::optional<Arg> find_register(int scope, std::string_view name);
  [[nodiscard]] bool is_predicate(int scope, std::string_view name) const;
  std::optional<Symbol> find_variable(int scope, std::string_view name);
  /// The instruction numbers of a label, or of a table of labels.
  [[nodiscard]] std::vector<std::uint32_t> find_targets(int scope, std::string_view name) const;
  Arg new_register(const ptx::Type& type);

  ProgramBuilder& builder;
  const ptx::Function& function;
  const ptx::Body& body;
  std::vector<Op> ops;
  std::uint32_t register_count = 0;

 private:
  std::map<std::pair<int, std::string_view>, Arg> registers_;
};

constexpr std::uint8_t slots_for(const ptx::Type& type) {
  return static_cast<std::uint8_t>((type.bits + 31) / 32);
}

}  // namespace sim
