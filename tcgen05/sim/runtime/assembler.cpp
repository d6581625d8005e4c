#include "sim/runtime/assembler.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "sim/findings/finding.hpp"

namespace sim {
namespace {

namespace fs = std::filesystem;

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::error_code error;
    std::string name = fs::temp_directory_path(error) / "tcgen05-sim-XXXXXX";
    if (error || mkdtemp(name.data()) == nullptr)
      throw Unsupported("cannot make a temporary folder for the toolkit's programs");
    path_ = name;
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  std::string operator/(const char* name) const { return path_ / name; }

 private:
  fs::path path_;
};

std::string read_file(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

// The other kernels' bodies would only take time. Their lines stay, to keep the numbering.
std::string with_one_kernel(const ptx::Module& module, std::string_view kernel) {
  std::map<const char*, std::string_view> others;
  for (const auto& [name, function] : module.functions) {
    if (function.is_entry && name != kernel && !function.body.empty())
      others[function.body.data()] = function.body;
  }
  std::string text;
  const char* rest = module.text->data();
  for (const auto& [start, body] : others) {
    text.append(rest, start).append("{ret;}").append(std::ranges::count(body, '\n'), '\n');
    rest = start + body.size();
  }
  return module.is_debug ? *module.text : text + rest;  // Debug sections refer to their labels.
}

// Returns whether it could be started. The environment is empty, to leave LD_PRELOAD behind.
bool run(std::vector<std::string> words, const std::string& log,
         const std::string& output = "/dev/null") {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), kFlags, 0600);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output.c_str(), kFlags, 0600);
  pid_t process = 0;
  const int error =
      posix_spawnp(&process, arguments[0], &actions, nullptr, arguments.data(), &arguments.back());
  posix_spawn_file_actions_destroy(&actions);
  while (error == 0 && waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
  }
  return error == 0;
}

// ptxas writes "ptxas FILE, line 6; error   : MESSAGE", and ends with a line of no substance.
std::string first_errors(const std::string& log, const std::string& file) {
  constexpr std::size_t kMaxShown = 3;
  std::vector<std::string> errors;
  std::istringstream lines(log);
  for (std::string line; errors.size() < kMaxShown && std::getline(lines, line);) {
    const std::size_t level = std::min(line.find("error   : "), line.find("fatal   : "));
    if (level == std::string::npos || line.ends_with("aborted due to errors")) continue;
    const std::size_t place = line.find(file + ", ");
    const std::size_t start = place == std::string::npos ? level : place + file.size() + 2;
    errors.push_back(line.substr(start, level - start) + line.substr(line.find(": ", level) + 2));
  }
  return fmt::to_string(fmt::join(errors, "; "));
}

}  // namespace

Assembly assemble(const ptx::Module& module, std::string_view kernel, int arch, Lines lines) {
  const TemporaryFolder folder;
  const std::string source = folder / "kernel.ptx";
  if (!(std::ofstream(source, std::ios::binary) << with_one_kernel(module, kernel) << std::flush))
    throw Unsupported("cannot write " + source + " for ptxas");
  const std::string_view letter = module.target.ends_with('a')   ? "a"
                                  : module.target.ends_with('f') ? "f"
                                                                 : "";
  for (const char* ptxas : {"ptxas", "/usr/local/cuda/bin/ptxas"}) {
    const std::string log = folder / "log";
    const std::string output = folder / "kernel.cubin";
    std::vector<std::string> words{ptxas,
                                   fmt::format("-arch=sm_{}{}", arch, letter),
                                   fmt::format("--entry={}", kernel),
                                   "-o",
                                   output,
                                   source};
    if (lines == Lines::kept) words.emplace_back("-lineinfo");
    if (!run(words, log)) continue;
    const std::string errors = first_errors(read_file(log), source);
    if (errors.find("Unsupported .version") != std::string::npos) continue;  // It is too old.
    if (!errors.empty()) return {.errors = errors};
    if (fs::exists(output)) return {.cubin = ptx::Cubin(read_file(output))};
  }
  return {};
}

std::string disassemble(const ptx::Cubin& cubin, std::string_view kernel) {
  const TemporaryFolder folder;
  const std::string source = folder / "kernel.cubin";
  if (!(std::ofstream(source, std::ios::binary) << cubin.bytes() << std::flush))
    throw Unsupported("cannot write " + source + " for nvdisasm");
  const auto symbol = cubin.symbol(kernel);
  if (!symbol) throw Unsupported("its machine code has no such kernel");
  std::string problem =
      "no nvdisasm is on the PATH; it is in the CUDA Toolkit, and in PyPI's nvidia-cuda-nvdisasm";
  for (const char* nvdisasm : {"nvdisasm", "/usr/local/cuda/bin/nvdisasm"}) {
    if (!run({nvdisasm, "-c", "-hex", "-gp", "-fun", fmt::to_string(*symbol), source},
             folder / "log", folder / "listing"))
      continue;
    if (std::string listing = read_file(folder / "listing"); !listing.empty()) return listing;
    problem = "nvdisasm refuses it: " + first_errors(read_file(folder / "log"), source);
  }
  throw Unsupported(problem);
}

}  // namespace sim
