#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "sim/cli/command_line.hpp"
#include "sim/cli/overwrite_guard.hpp"
#include "sim/cli/profile_files.hpp"
#include "sim/cli/real_gpu.hpp"
#include "sim/session/report.hpp"

namespace {

namespace fs = std::filesystem;

constexpr int kExitUsage = 2;

// An empty file that is removed again.
class TemporaryFile {
 public:
  TemporaryFile() {
    std::string name = fs::absolute(fs::temp_directory_path()) / "tcgen05-sim-XXXXXX";
    const int file = mkstemp(name.data());
    if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot create " + name);
    close(file);
    path_ = name;
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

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

// The folder also has the library under the driver's name, for programs that link libcuda, and the
// sitecustomize module that prepares Python's GPU packages.
void preload_runtime() {
  const fs::path folder = support_folder();
  const char* library = "libcudart.so.13";
  if (!fs::exists(folder / library))
    throw std::runtime_error(fmt::format("{} is missing", (folder / library).string()));
  prepend_to_variable("LD_LIBRARY_PATH", folder);
  std::string path = folder / library;
  // LD_PRELOAD cannot hold a space, and a bare name would lose to the program's own RPATH.
  if (path.find(' ') != std::string::npos)
    path = fmt::format("/proc/{}/fd/{}", getpid(), open(path.c_str(), O_RDONLY | O_CLOEXEC));
  prepend_to_variable("LD_PRELOAD", path);
  prepend_to_variable("PYTHONPATH", folder / "python");
}

volatile std::sig_atomic_t child = 0;
volatile std::sig_atomic_t lost_a_finding = 0;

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

// Returns the program's exit code.
int simulate(sim::Command& command) {
  if (command.prefer_gpu &&
      sim::real_gpu_arch().value_or(0) / 10 == command.session.options.arch / 10) {
    fmt::print(stderr, "tcgen05-sim: running on the real GPU\n");
    return run_program(command.program);
  }
  const TemporaryFile session_file;
  command.session.publish(session_file.path());
  preload_runtime();
  return run_program(command.program);
}

void summarise(const sim::Verdict& verdict) {
  if (verdict.errors + verdict.warnings + verdict.silenced == 0) return;
  const auto counted = [](int count, const char* noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
  };
  fmt::print(stderr, "tcgen05-sim: {}, {}{}\n", counted(verdict.errors, "error"),
             counted(verdict.warnings, "warning"),
             verdict.silenced == 0 ? "" : fmt::format(", {} silenced", verdict.silenced));
}

// The description is read here, to learn which files it names. The launcher gets a copy, since the
// original may be a pipe.
void prepare_launch(sim::Command& command, const fs::path& copy) {
  sim::launcher::Description description;
  try {
    const std::string text = sim::launcher::read_text(command.launch_path);
    description = sim::launcher::parse_description(text);
    if (!(std::ofstream(copy, std::ios::binary) << text << std::flush))
      throw std::system_error(errno, std::generic_category(), "cannot write " + copy.string());
  } catch (const sim::BadInput& error) {
    throw sim::BadInput(command.launch_path, error.what());
  }
  sim::protect_inputs(command, &description);
  command.program = {support_folder() / "launcher", command.launch_path, copy};
}

// Finding out only after a long run would waste it.
void require_writable(const fs::path& path) {
  const fs::path subject = fs::exists(path) ? path : fs::absolute(path).parent_path();
  errno = EISDIR;
  if (fs::is_directory(path) || access(subject.c_str(), W_OK) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
}

int run(sim::Command command) {
  std::optional<TemporaryFile> description;
  if (command.launch_path.empty()) {
    sim::protect_inputs(command, nullptr);
  } else {
    prepare_launch(command, description.emplace().path());
  }
  std::ofstream json;
  if (!command.json_path.empty()) {
    json.open(command.json_path);
    if (!json)
      throw std::system_error(errno, std::generic_category(), "cannot write " + command.json_path);
  }
  const TemporaryFile journal;
  command.session.journal = journal.path();
  command.session.command = getpid();
  std::signal(sim::kLostFindingSignal, [](int) { lost_a_finding = 1; });
  std::optional<TemporaryFile> profiles;
  for (const std::string& path : {command.profile_path, command.trace_path}) {
    if (path.empty()) continue;
    require_writable(path);
    if (!profiles) command.session.profile.journal = profiles.emplace().path();
  }
  const int exit_code = simulate(command);

  const sim::Verdict verdict = sim::read_journal(journal.path(), exit_code != 0);
  std::fputs(verdict.held.c_str(), stderr);
  if (lost_a_finding != 0) {
    fmt::print(stderr,
               "tcgen05-sim: some findings could not be recorded in {}; is its disk full?\n",
               journal.path().string());
  }
  summarise(verdict);
  if (json.is_open() && !(json << verdict.json).flush())
    throw std::runtime_error("cannot write " + command.json_path);
  if (profiles) sim::write_profile_files(command);
  const sim::InspectionPlan& plan = command.session.inspection;
  const bool missed_its_line = !plan.place.file.empty() && !verdict.has_inspected;
  if (missed_its_line) {
    fmt::print(stderr,
               "tcgen05-sim: CTA ({}, {}, {}) never made visit {} to {} at {}:{}; is the program "
               "built with -lineinfo?\n",
               plan.cta[0], plan.cta[1], plan.cta[2], plan.visit,
               plan.dumps_operands ? "an MMA" : "an instruction", plan.place.file, plan.place.line);
  }
  if (verdict.errors > 0 || (command.is_strict && verdict.warnings > 0))
    return sim::kExitFoundError;
  if (verdict.met_unsupported || lost_a_finding != 0) return sim::kExitUnsupported;
  return missed_its_line ? kExitUsage : exit_code;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const auto command = sim::parse_command_line(argc, argv);
    return command ? run(*command) : 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tcgen05-sim: %s\n", error.what());
    return kExitUsage;
  }
}
