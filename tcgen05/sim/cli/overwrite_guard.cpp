#include "sim/cli/overwrite_guard.hpp"

#include <unistd.h>

#include <sstream>

#include "sim/io/overwrite.hpp"

namespace sim {
namespace {

namespace fs = std::filesystem;

// The file that a shell would run.
fs::path locate(const std::string& program) {
  const char* search_path = std::getenv("PATH");
  if (program.find('/') != std::string::npos || search_path == nullptr) return program;
  std::istringstream folders(search_path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path candidate = fs::path(folder) / program;
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return program;
}

// Any existing file that the program's arguments name may be its input: a whole argument, the value
// in --data=FILE, or a word of a shell's command.
void add_named_files(const std::string& argument, std::vector<FileUse>& inputs) {
  const auto add = [&](const std::string& path) {
    std::error_code ignored;
    if (fs::exists(path, ignored))
      inputs.push_back({.role = "a file that the program's arguments name", .path = path});
  };
  add(argument);
  add(argument.substr(argument.find('=') + 1));
  for (std::size_t begin = 0, end = 0; end < argument.size(); begin = end + 1) {
    end = argument.find_first_of(" \t\n=,:;'\"<|&()", begin);
    add(argument.substr(begin, end - begin));
  }
}

std::vector<FileUse> inputs_of(const Command& command) {
  std::vector<FileUse> inputs{{.role = "standard input", .path = "/dev/stdin"},
                              {.role = "the launch description", .path = command.launch_path}};
  if (!command.program.empty())
    inputs.push_back({.role = "the program", .path = locate(command.program[0])});
  for (std::size_t i = 1; i < command.program.size(); ++i)
    add_named_files(command.program[i], inputs);
  for (const std::string& path : command.suppression_paths)
    inputs.push_back({.role = "the file of --suppressions", .path = path});
  std::error_code no_folder;
  for (const fs::path& path : fs::directory_iterator(command.session.ptx_folder, no_folder)) {
    if (path.extension() == ".ptx") inputs.push_back({.role = "PTX in --ptx-folder", .path = path});
  }
  return inputs;
}

std::vector<FileUse> outputs_of(const Command& command) {
  std::vector<FileUse> outputs{{.role = "--json", .path = command.json_path},
                               {.role = "--profile", .path = command.profile_path},
                               {.role = "--trace", .path = command.trace_path}};
  const InspectionPlan& plan = command.session.inspection;
  const auto add_dump = [&](bool wanted, const char* name) {
    if (wanted) outputs.push_back({.role = "--dump", .path = fs::path(plan.folder) / name});
  };
  add_dump(plan.dumps_tmem, "tmem.npy");
  add_dump(plan.dumps_shared, "shared.npy");
  add_dump(plan.dumps_operands, "a.npy");
  add_dump(plan.dumps_operands, "b.npy");
  return outputs;
}

}  // namespace

void protect_inputs(const Command& command, const launcher::Description* launch) {
  std::vector<FileUse> inputs = inputs_of(command);
  std::vector<FileUse> outputs = outputs_of(command);
  if (launch == nullptr) return require_no_overwrite(inputs, outputs);

  const fs::path folder = fs::path(command.launch_path).parent_path();
  inputs.push_back({.role = "the launch's PTX", .path = folder / launch->ptx});
  for (const auto& [name, buffer] : launch->buffers) {
    // A buffer whose "out" is its own "in" is updated in place. That file then counts as an output,
    // which nothing else may read or write.
    const bool in_place =
        !buffer.out.empty() && is_same_file(folder / buffer.in, folder / buffer.out);
    if (!buffer.in.empty() && !in_place)
      inputs.push_back({.role = buffer.place + ".in", .path = folder / buffer.in});
    if (!buffer.out.empty())
      outputs.push_back({.role = buffer.place + ".out", .path = folder / buffer.out});
  }
  require_no_overwrite(inputs, outputs);
}

}  // namespace sim
