#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "sim/cli/program_probe.hpp"
#include "sim/report.hpp"
#include "sim/session.hpp"

namespace {

namespace fs = std::filesystem;

constexpr int kExitUsage = 2;

struct Command {
  sim::Options options;
  std::string json_path;
  bool prefer_gpu = false;
  std::vector<std::string> program;
};

// An empty file that is removed again.
class Journal {
 public:
  Journal() {
    std::string name = fs::temp_directory_path() / "tcgen05-sim-XXXXXX";
    const int file = mkstemp(name.data());
    if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot create " + name);
    close(file);
    path_ = name;
  }
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  ~Journal() { unlink(path_.c_str()); }

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

void prepend_to_variable(const char* name, const std::string& entry) {
  const char* old = std::getenv(name);
  setenv(name, (old == nullptr || *old == '\0' ? entry : entry + ':' + old).c_str(), 1);
}

fs::path support_folder() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "tcgen05-sim";
}

// The folder also has the library under the driver's name, for programs that link libcuda.
void preload_runtime() {
  const fs::path folder = support_folder();
  const char* library = "libcudart.so.13";
  if (!fs::exists(folder / library))
    throw std::runtime_error(fmt::format("{} is missing", (folder / library).string()));
  prepend_to_variable("LD_LIBRARY_PATH", folder);
  // LD_PRELOAD cannot hold a path with spaces; the search path then finds the bare name.
  prepend_to_variable("LD_PRELOAD", folder.string().find(' ') == std::string::npos
                                        ? (folder / library).string()
                                        : library);
}

volatile std::sig_atomic_t child = 0;

// Returns the exit code that a shell would give.
int run_program(std::vector<std::string> words) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  pid_t process = 0;
  if (const int error =
          posix_spawnp(&process, arguments[0], nullptr, nullptr, arguments.data(), environ);
      error != 0) {
    throw std::system_error(error, std::generic_category(), "cannot run " + words[0]);
  }
  child = process;
  for (const int signal : {SIGINT, SIGTERM, SIGHUP})
    std::signal(signal, [](int caught) { kill(child, caught); });
  int status = 0;
  while (waitpid(process, &status, 0) < 0 && errno == EINTR) {
  }
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  fmt::print(stderr, "tcgen05-sim: {} ended with signal {} ({})\n", words[0], WTERMSIG(status),
             strsignal(WTERMSIG(status)));
  return 128 + WTERMSIG(status);
}

int run(const Command& command) {
  std::ofstream json;
  if (!command.json_path.empty()) {
    json.open(command.json_path);
    if (!json)
      throw std::system_error(errno, std::generic_category(), "cannot write " + command.json_path);
  }

  const Journal journal;
  int exit_code = 0;
  if (command.prefer_gpu && sim::real_gpu_arch().value_or(0) / 10 == command.options.arch / 10) {
    fmt::print(stderr, "tcgen05-sim: running on the real GPU\n");
    exit_code = run_program(command.program);
  } else if (sim::has_static_runtime(command.program[0])) {
    const sim::Unsupported refusal(fmt::format(
        "{} has the CUDA runtime linked in; link it with -cudart shared", command.program[0]));
    sim::Reporter(journal.path(), false).report(refusal.finding());
  } else {
    sim::Session{.options = command.options, .journal = journal.path()}.put_in_environment();
    preload_runtime();
    exit_code = run_program(command.program);
  }

  const sim::Verdict verdict = sim::read_journal(journal.path());
  if (json.is_open() && !(json << verdict.json).flush())
    throw std::runtime_error("cannot write " + command.json_path);
  if (verdict.found_error) return sim::kExitFoundError;
  return verdict.met_unsupported ? sim::kExitUnsupported : exit_code;
}

int parse_and_run(int argc, char** argv) {
  CLI::App app(
      "Runs a CUDA program's PTX on the CPU, and checks it:\n  tcgen05-sim [OPTIONS] -- PROGRAM "
      "[ARGS]\n  tcgen05-sim [OPTIONS] --launch FILE.json",
      "tcgen05-sim");
  app.footer(
      "Exits 86 when it found an error, 87 when it could not simulate something, else as the "
      "program did.");
  std::vector<std::string> arch_names;
  arch_names.reserve(sim::kArchs.size());
  for (const sim::Arch& arch : sim::kArchs) arch_names.emplace_back(arch.name);

  Command command;
  std::string arch_name = arch_names.front();
  int sms = 0;
  std::string launch_path;
  app.add_option("--launch", launch_path,
                 "Run a .ptx file as this description says, and no program");
  app.add_option("--arch", arch_name, "The GPU to simulate")
      ->check(CLI::IsMember(arch_names))
      ->capture_default_str();
  app.add_option("--sms", sms,
                 "Its SMs; few make persistent kernels loop (default: 148, or 132 for sm_90a)")
      ->check(CLI::Range(1, 1024));
  app.add_option("--seed", command.options.seed,
                 "Any value but 0 shuffles warps and completion times")
      ->check(CLI::NonNegativeNumber);
  app.add_flag("--pedantic", command.options.pedantic, "Show notes too");
  app.add_option("--json", command.json_path, "Also write the findings to this file");
  app.add_flag("--prefer-gpu", command.prefer_gpu,
               "Run on the real GPU instead, if it is of the same family");

  // The program's words bypass the parser, which would reinterpret some.
  char** const end = argv + argc;
  char** const separator = std::find(argv, end, std::string_view("--"));
  if (separator != end) command.program.assign(separator + 1, end);
  try {
    app.parse(static_cast<int>(separator - argv), argv);
    if (command.program.empty() == launch_path.empty())
      throw CLI::RequiredError("Exactly one of -- PROGRAM and --launch FILE");
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kExitUsage;
  }

  if (!launch_path.empty()) command.program = {support_folder() / "launcher", launch_path};
  const sim::Arch& arch = *std::ranges::find(sim::kArchs, arch_name, &sim::Arch::name);
  command.options.arch = arch.version;
  command.options.sms = sms > 0 ? sms : arch.sms;
  return run(command);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tcgen05-sim: %s\n", error.what());
    return kExitUsage;
  }
}
