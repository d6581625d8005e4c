#include "sim/ptx/parser.hpp"

#include <fmt/core.h>

#include <bit>
#include <tuple>

#include "sim/ptx/operand_parser.hpp"

namespace sim::ptx {
namespace {

constexpr std::int64_t kMaxVariableBytes = std::int64_t{1} << 32;

std::optional<Space> accept_space(Lexer& lexer) {
  if (lexer.accept(".global")) return Space::global;
  if (lexer.accept(".const")) return Space::constant;
  if (lexer.accept(".shared")) return Space::shared;
  if (lexer.accept(".local")) return Space::local;
  if (lexer.accept(".param")) return Space::param;
  return std::nullopt;
}

Type parse_type(Lexer& lexer) {
  const Token& token = lexer.peek();
  const auto type =
      token.kind == Token::Kind::directive ? find_type(token.text.substr(1)) : std::nullopt;
  if (!type) lexer.fail_expecting("a type");
  lexer.take();
  return *type;
}

std::uint64_t accept_alignment(Lexer& lexer) {
  if (!lexer.accept(".align")) return 1;
  const auto alignment = static_cast<std::uint64_t>(parse_count(lexer, 1 << 20));
  if (!std::has_single_bit(alignment)) lexer.fail("an alignment must be a power of two");
  return alignment;
}

void flatten(Operand value, std::vector<Operand>& values) {
  if (value.kind != Operand::Kind::list) {
    values.push_back(std::move(value));
    return;
  }
  for (Operand& part : value.parts) flatten(std::move(part), values);
}

Variable parse_variable(Lexer& lexer, Space space) {
  const bool is_managed = lexer.accept(".attribute");
  if (is_managed) {
    for (const char* token : {"(", ".managed", ")"}) lexer.expect(token);
  }
  const std::uint64_t alignment = accept_alignment(lexer);
  std::int64_t elements = 1;
  if (lexer.accept(".v2")) elements = 2;
  if (lexer.accept(".v4")) elements = 4;
  const Type type = parse_type(lexer);
  if (lexer.accept(".ptr")) {  // Describes what the parameter points to.
    accept_space(lexer);
    accept_alignment(lexer);
  }
  Variable variable{.name = lexer.expect(Token::Kind::word, "a name"),
                    .space = space,
                    .type = type,
                    .alignment = std::max<std::uint64_t>(alignment, elements * type.bytes()),
                    .is_managed = is_managed};
  bool sized = true;
  while (lexer.accept("[")) {
    if (lexer.peek().text == "]") {
      sized = false;
    } else {
      elements *= parse_count(
          lexer, kMaxVariableBytes / type.bytes() / std::max<std::int64_t>(elements, 1));
    }
    lexer.expect("]");
  }
  if (lexer.accept("=")) flatten(parse_operand(lexer), variable.initializer);
  if (!sized) elements = std::ssize(variable.initializer);
  if (std::ssize(variable.initializer) > elements)
    lexer.fail(fmt::format("{} has more initial values than elements", variable.name));
  variable.bytes = elements * type.bytes();
  return variable;
}

std::vector<Variable> accept_parameters(Lexer& lexer) {
  std::vector<Variable> parameters;
  if (!lexer.accept("(") || lexer.accept(")")) return parameters;
  do {
    lexer.expect(".param");
    parameters.push_back(parse_variable(lexer, Space::param));
  } while (lexer.accept(","));
  lexer.expect(")");
  return parameters;
}

Extents parse_extents(Lexer& lexer) {
  Extents extents{1, 1, 1};
  for (std::uint32_t& extent : extents) {
    extent = static_cast<std::uint32_t>(parse_count(lexer, 1024));
    if (!lexer.accept(",")) break;
  }
  return extents;
}

void skip_statement(Lexer& lexer) {
  while (lexer.take().text != ";") {
  }
}

void parse_tuning(Lexer& lexer, Function& function) {
  while (true) {
    if (lexer.accept(".maxntid")) {
      function.max_threads = parse_extents(lexer);
    } else if (lexer.accept(".reqntid")) {
      function.required_threads = parse_extents(lexer);
    } else if (lexer.accept(".reqnctapercluster")) {
      function.required_cluster = parse_extents(lexer);
    } else if (lexer.accept(".minnctapersm")) {
      function.min_ctas_per_sm = parse_count(lexer);
    } else if (lexer.accept(".maxnreg")) {
      function.max_registers = parse_count(lexer);
    } else if (lexer.accept(".maxclusterrank")) {
      function.max_cluster_size = parse_count(lexer);
    } else if (lexer.accept(".blocksareclusters")) {
      function.grid_counts_clusters = true;
    } else if (lexer.accept(".pragma")) {
      skip_statement(lexer);
    } else if (!lexer.accept(".explicitcluster") && !lexer.accept(".noreturn")) {
      return;
    }
  }
}

void parse_function(Lexer& lexer, bool is_entry, Module& module) {
  auto results = accept_parameters(lexer);
  Function function{.name = lexer.expect(Token::Kind::word, "a function's name"),
                    .is_entry = is_entry,
                    .results = std::move(results),
                    .parameters = accept_parameters(lexer)};
  parse_tuning(lexer, function);
  if (lexer.accept(";")) {
    module.functions.try_emplace(function.name, function);
    return;
  }
  function.body_line = lexer.peek().line;
  function.body = lexer.take_block();
  module.functions.insert_or_assign(function.name, function);
}

void parse_file(Lexer& lexer, Module& module) {
  const auto index = static_cast<int>(parse_count(lexer));
  const std::string_view quoted = lexer.expect(Token::Kind::string, "a file name");
  module.files[index] = quoted.substr(1, quoted.size() - 2);
  while (lexer.accept(",")) lexer.take();
}

void parse_declaration(Lexer& lexer, Module& module) {
  const bool external = lexer.accept(".extern");
  while (lexer.accept(".visible") || lexer.accept(".weak") || lexer.accept(".common")) {
  }
  if (const bool is_entry = lexer.accept(".entry"); is_entry || lexer.accept(".func")) {
    parse_function(lexer, is_entry, module);
  } else if (const auto space = accept_space(lexer)) {
    module.variables.push_back(parse_variable(lexer, *space));
    module.variables.back().external = external;
    lexer.expect(";");
  } else {
    lexer.fail_expecting("a declaration");
  }
}

class BodyParser {
 public:
  BodyParser(const Module& module, const Function& function)
      : lexer_(module.name, function.body, function.body_line) {}

  Body parse() && {
    lexer_.expect("{");
    parse_scope(-1, 0);
    return std::move(body_);
  }

 private:
  using Position = std::tuple<int, int, int>;

  void parse_scope(int parent, int depth) {
    if (depth >= kMaxNesting)
      lexer_.fail(fmt::format("scopes nest more than {} deep", kMaxNesting));
    const auto scope = static_cast<int>(body_.scopes.size());
    body_.scopes.push_back({.parent = parent});
    while (!lexer_.accept("}")) {
      if (lexer_.accept("{")) {
        parse_scope(scope, depth + 1);
      } else if (lexer_.peek().kind == Token::Kind::directive) {
        parse_directive(body_.scopes[scope]);
      } else if (!lexer_.accept(";")) {
        parse_statement(scope);
      }
    }
  }

  void parse_directive(Scope& scope) {
    if (lexer_.accept(".loc")) {
      parse_source_line();
    } else if (lexer_.accept(".reg")) {
      parse_registers(scope);
    } else if (const auto space = accept_space(lexer_)) {
      Variable variable = parse_variable(lexer_, *space);
      scope.variables.insert_or_assign(variable.name, variable);
      lexer_.expect(";");
    } else if (lexer_.accept(".pragma") || lexer_.accept(".callprototype") ||
               lexer_.accept(".calltargets")) {
      skip_statement(lexer_);
    } else {
      lexer_.fail_expecting("a statement");
    }
  }

  void parse_registers(Scope& scope) {
    const Type type = parse_type(lexer_);
    do {
      const std::string_view name = lexer_.expect(Token::Kind::word, "a register's name");
      if (lexer_.accept("<")) {
        scope.numbered_registers[name] = {.type = type, .count = parse_count(lexer_)};
        lexer_.expect(">");
      } else {
        scope.registers[name] = {.type = type};
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  Position parse_position() {
    const auto file = static_cast<int>(parse_count(lexer_));
    const auto line = static_cast<int>(parse_count(lexer_));
    return {file, line, static_cast<int>(parse_count(lexer_))};
  }

  int add_source_line(const Position& position, int inlined_at) {
    body_.source_lines.push_back(
        {.file = std::get<0>(position), .line = std::get<1>(position), .inlined_at = inlined_at});
    return latest_at_[position] = static_cast<int>(body_.source_lines.size()) - 1;
  }

  // `inlined_at` names only the caller; the latest `.loc` at that position has the rest of the
  // stack.
  void parse_source_line() {
    const Position position = parse_position();
    int caller = -1;
    while (lexer_.accept(",")) {
      if (lexer_.accept("function_name")) {
        parse_operand(lexer_);
        continue;
      }
      lexer_.expect("inlined_at");
      const Position call = parse_position();
      const auto known = latest_at_.find(call);
      caller = known == latest_at_.end() ? add_source_line(call, -1) : known->second;
    }
    source_line_ = add_source_line(position, caller);
  }

  void parse_label(std::string_view name, Scope& scope) {
    if (!lexer_.accept(".branchtargets")) {
      scope.labels[name] = static_cast<std::uint32_t>(body_.instructions.size());
      return;
    }
    do {
      scope.branch_tables[name].push_back(lexer_.expect(Token::Kind::word, "a label"));
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  void parse_statement(int scope) {
    Instruction instruction{.mnemonic = {},
                            .scope = scope,
                            .ptx_line = lexer_.peek().line,
                            .source_line = source_line_};
    if (lexer_.accept("@")) instruction.guard = parse_operand(lexer_);
    instruction.mnemonic = lexer_.expect(Token::Kind::word, "an instruction");
    if (lexer_.accept(":")) {
      parse_label(instruction.mnemonic, body_.scopes[scope]);
      return;
    }
    if (!lexer_.accept(";")) {
      do {
        instruction.operands.push_back(parse_operand(lexer_));
      } while (lexer_.accept(","));
      lexer_.expect(";");
    }
    body_.instructions.push_back(std::move(instruction));
  }

  Lexer lexer_;
  Body body_;
  std::map<Position, int> latest_at_;
  int source_line_ = -1;
};

}  // namespace

Module parse_module(std::string name, std::string text) {
  Module module{.name = std::move(name),
                .text = std::make_unique<const std::string>(std::move(text))};
  Lexer lexer(module.name, *module.text, 1);
  lexer.expect(".version");
  lexer.expect(Token::Kind::number, "a version");
  lexer.expect(".target");
  module.target = lexer.expect(Token::Kind::word, "a target");
  while (lexer.accept(",")) module.is_debug |= lexer.take().text == "debug";

  while (lexer.peek().kind != Token::Kind::end) {
    if (lexer.accept(".address_size")) {
      lexer.expect("64");
    } else if (lexer.accept(".file")) {
      parse_file(lexer, module);
    } else if (lexer.accept(".section")) {
      lexer.take();
      lexer.take_block();
    } else if (lexer.accept(".pragma")) {
      skip_statement(lexer);
    } else {
      parse_declaration(lexer, module);
    }
  }
  return module;
}

Body parse_body(const Module& module, const Function& function) {
  return BodyParser(module, function).parse();
}

}  // namespace sim::ptx
