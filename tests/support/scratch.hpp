#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace support {

/// A temporary folder, and commands that run in it.
class Scratch {
 public:
  struct Run {
    int exit_code;
    std::string output;  // Standard output and standard error together.
  };

  Scratch() {
    std::string name = std::filesystem::temp_directory_path() / "tcgen05-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    folder_ = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  std::filesystem::path operator/(const std::string& name) const { return folder_ / name; }

  void write(const std::string& name, const std::string& bytes) const {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
  }

  [[nodiscard]] std::string read(const std::string& name) const {
    std::ostringstream bytes;
    bytes << std::ifstream(folder_ / name, std::ios::binary).rdbuf();
    return bytes.str();
  }

  /// Runs a program with arguments as a shell splits them.
  [[nodiscard]] Run run(const std::string& program, const std::string& arguments) const {
    const std::string command =
        "cd '" + folder_.string() + "' && '" + program + "' " + arguments + " >output.txt 2>&1";
    const int status =
        std::system(command.c_str());  // NOLINT(bugprone-command-processor): the tests' own words
    return {.exit_code = WEXITSTATUS(status), .output = read("output.txt")};
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace support
