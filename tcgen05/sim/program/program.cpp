#include "sim/program/program.hpp"

namespace sim {

std::vector<Location> Program::inline_stack(const Op& op) const {
  std::vector<Location> stack;
  for (int i = op.source_line; i >= 0; i = source_lines[i].inlined_at) {
    const auto file = module->files.find(source_lines[i].file);
    if (file != module->files.end() && source_lines[i].line > 0) {
      stack.push_back({.file = std::string(file->second), .line = source_lines[i].line});
    }
  }
  if (stack.empty()) stack.push_back({.file = module->name, .line = op.ptx_line});
  return stack;
}

}  // namespace sim
