#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "sim/ptx/type.hpp"

// Every string_view here points into the text that a Module owns.
namespace sim::ptx {

enum class Space : std::uint8_t {
  generic,
  global,
  constant,
  shared,
  shared_cluster,
  local,
  param,
  tensor
};

struct Operand {
  enum class Kind : std::uint8_t {
    name,     // name + value
    integer,  // value
    f32,      // value holds the bits
    f64,      // value holds the bits
    sink,     // _
    list,     // {a, b} or (a, b)
    pair,     // a|b
    address,  // [a] or [a, {b, c}]
  };

  Kind kind = Kind::integer;
  std::string_view name{};
  std::int64_t value = 0;
  bool negated = false;
  std::vector<Operand> parts{};
};

struct Variable {
  std::string_view name;
  Space space = Space::global;
  Type type;
  std::uint64_t bytes = 0;
  std::uint64_t alignment = 1;
  bool external = false;
  bool is_managed = false;
  std::vector<Operand> initializer{};
};

/// A `.loc` directive.
struct SourceLine {
  int file = 0;
  int line = 0;
  int inlined_at = -1;  // An index into the same list.
};

struct Instruction {
  std::string_view mnemonic;  // The opcode with its modifiers.
  std::optional<Operand> guard{};
  std::vector<Operand> operands{};
  int scope = 0;
  int ptx_line = 0;
  int source_line = -1;
};

/// `.reg .b32 x;` has no count, and `.reg .b32 x<8>;` has one.
struct Registers {
  Type type;
  std::int64_t count = 0;
};

struct Scope {
  int parent = -1;
  std::unordered_map<std::string_view, Registers> registers{};
  std::unordered_map<std::string_view, Registers> numbered_registers{};
  std::unordered_map<std::string_view, Variable> variables{};
  std::unordered_map<std::string_view, std::uint32_t> labels{};
  std::unordered_map<std::string_view, std::vector<std::string_view>> branch_tables{};
};

struct Body {
  std::vector<Scope> scopes;
  std::vector<Instruction> instructions;
  std::vector<SourceLine> source_lines;
};

using Extents = std::array<std::uint32_t, 3>;

struct Function {
  std::string_view name;
  bool is_entry = false;
  std::vector<Variable> results{};
  std::vector<Variable> parameters{};
  std::optional<Extents> max_threads{};
  std::optional<Extents> required_threads{};
  std::optional<Extents> required_cluster{};
  std::optional<std::uint32_t> max_cluster_size{};
  bool grid_counts_clusters = false;
  std::optional<std::uint32_t> max_registers{};
  std::optional<std::uint32_t> min_ctas_per_sm{};
  std::string_view body{};  // Parsed on first use; empty for a declaration.
  int body_line = 0;
};

struct Module {
  std::string name;
  std::unique_ptr<const std::string> text;
  std::string_view target{};
  bool is_debug = false;
  std::vector<Variable> variables{};
  std::map<std::string_view, Function> functions{};
  std::map<int, std::string_view> files{};
};

}  // namespace sim::ptx
