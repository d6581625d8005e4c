#include "sim/check/order/names.hpp"

#include <cxxabi.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

namespace sim {
namespace {

bool is_name_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_';
}

std::string demangled(std::string_view symbol) {
  const std::string name(symbol);
  const std::unique_ptr<char, void (*)(void*)> text(
      name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return text ? text.get() : name;
}

// The identifier that ends a declaration or a qualified name.
std::string last_identifier(std::string_view text) {
  while (!text.empty() && !is_name_character(text.back())) text.remove_suffix(1);
  const auto start = std::find_if_not(text.rbegin(), text.rend(), is_name_character).base();
  return {start, text.end()};
}

// Splits the list that begins after an opening parenthesis. Empty if it does not end.
std::vector<std::string> declared_names(std::string_view list) {
  std::vector<std::string> names;
  int depth = 0;
  for (std::size_t at = 0, start = 0; at < list.size(); ++at) {
    if (depth == 0 && (list[at] == ',' || list[at] == ')')) {
      const std::string_view declaration = list.substr(start, at - start);
      names.push_back(last_identifier(declaration.substr(0, declaration.find_first_of("=["))));
      if (list[at] == ')') return names;
      start = at + 1;
    }
    depth +=
        (list[at] == '(' || list[at] == '<' ? 1 : 0) - (list[at] == ')' || list[at] == '>' ? 1 : 0);
  }
  return {};
}

// PTX numbers a kernel's parameters, so their names come from the source, at the kernel's first
// line. Empty unless a declaration of this kernel with as many parameters is there.
std::vector<std::string> parameter_names(const Program& program) {
  constexpr int kMaxLines = 40;
  if (program.source_lines.empty()) return {};
  const ptx::SourceLine& first = program.source_lines.front();
  const auto path = program.module->files.find(first.file);
  std::error_code ignored;
  if (path == program.module->files.end() ||
      !std::filesystem::is_regular_file(path->second, ignored))
    return {};
  std::ifstream file{std::string(path->second)};
  std::string text;
  std::string line;
  for (int number = 1; number < first.line + kMaxLines && std::getline(file, line); ++number) {
    if (number >= first.line) text += line.substr(0, line.find("//")) + ' ';
  }
  text = text.substr(0, text.find('{'));
  for (std::size_t at = text.find('('); at != std::string::npos; at = text.find('(', at + 1)) {
    const std::string name = last_identifier(std::string_view(text).substr(0, at));
    auto names = declared_names(std::string_view(text).substr(at + 1));
    if (!name.empty() && program.entry->name.find(name) != std::string_view::npos &&
        names.size() == program.parameters.size())
      return names;
  }
  return {};
}

std::string name_of(const NamedVariable& variable) {
  return last_identifier(demangled(variable.name));
}

const NamedVariable* variable_at(const Program& program, Space space, std::uint64_t address) {
  const auto found = std::ranges::find_if(program.variables, [&](const NamedVariable& variable) {
    return variable.space == space && address - variable.address < variable.bytes;
  });
  return found == program.variables.end() ? nullptr : &*found;
}

}  // namespace

std::string name_shared(const Program& program, std::uint64_t address) {
  const NamedVariable dynamic{.name = program.dynamic_shared_name,
                              .address = program.dynamic_shared_start};
  const NamedVariable* variable = variable_at(program, Space::shared, address);
  if (variable == nullptr && address >= dynamic.address && !dynamic.name.empty())
    variable = &dynamic;
  if (variable == nullptr) return fmt::format("shared address {}", address);
  const std::uint64_t offset = address - variable->address;
  return fmt::format("`{}`{} (shared address {})", name_of(*variable),
                     offset == 0 ? "" : fmt::format(" + {}", offset), address);
}

std::string name_global(const Launch& launch, std::uint64_t begin, std::uint64_t end) {
  const auto bytes_of = [&](std::uint64_t base, const std::string& name) {
    return fmt::format("bytes {}..{} of {}", begin - base, end - 1 - base, name);
  };
  const Program& program = *launch.program;
  if (const NamedVariable* variable = variable_at(program, Space::global, begin))
    return bytes_of(variable->address, fmt::format("`{}`", name_of(*variable)));
  const GlobalMemory::Allocation* allocation = launch.memory->find(begin, 1);
  if (allocation == nullptr) return fmt::format("{} bytes at {:#x}", end - begin, begin);

  // The pointer among the arguments that lies closest below the bytes.
  std::uint64_t base = 0;
  std::size_t argument = 0;
  for (std::size_t i = 0; i < program.parameters.size(); ++i) {
    const auto [offset, size] = program.parameters[i];
    for (std::uint64_t at = 0, pointer = 0; at + sizeof pointer <= size; at += sizeof pointer) {
      std::memcpy(&pointer, &launch.parameters[offset + at], sizeof pointer);
      if (pointer < allocation->begin || pointer > begin || pointer <= base) continue;
      base = pointer;
      argument = i;
    }
  }
  if (base == 0)
    return bytes_of(allocation->begin, fmt::format("an allocation of {}", allocation->size));
  const std::vector<std::string> names = parameter_names(program);
  const std::string name = names.empty() ? fmt::format("argument {}", argument + 1)
                                         : fmt::format("`{}`", names[argument]);
  const bool is_pointer = program.parameters[argument].bytes == sizeof base;
  return bytes_of(base, is_pointer && !names.empty() ? name : "a buffer in " + name);
}

}  // namespace sim
