#include "sim/io/whole_files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>

#include "sim/io/overwrite.hpp"

namespace sim {
namespace {

namespace fs = std::filesystem;

// A file that is written under a temporary name, and removed unless it is renamed to its own.
class Draft {
 public:
  Draft(const fs::path& path, std::size_t number)
      : target_(destination_of(path)) {  // Renaming over a link would replace the link.
    std::error_code ignored;
    existing_ = fs::status(path, ignored);
    in_place_ = fs::exists(existing_) && !fs::is_regular_file(existing_);
    path_ = in_place_ ? path
                      : target_.parent_path() / fmt::format(".tcgen05.{}.{}.tmp", getpid(), number);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!in_place_) unlink(path_.c_str());
  }

  [[nodiscard]] bool write(std::span<const std::string_view> pieces) const {
    const bool replaces = fs::is_regular_file(existing_);
    if (replaces && access(target_.c_str(), W_OK) != 0) return false;
    std::ofstream file(path_, std::ios::binary);
    if (!file) return false;
    std::error_code ignored;
    if (replaces) fs::permissions(path_, existing_.permissions(), ignored);
    for (const std::string_view piece : pieces) file << piece;
    file.close();
    return file.good();
  }

  [[nodiscard]] bool publish() const {
    return in_place_ || std::rename(path_.c_str(), target_.c_str()) == 0;
  }

 private:
  fs::path target_;
  fs::path path_;
  fs::file_status existing_;
  bool in_place_;  // A device or a pipe cannot be renamed over.
};

}  // namespace

void write_whole_files(std::span<const FileContents> files) {
  const auto require = [](bool succeeded, const FileContents& file) {
    if (!succeeded)
      throw std::runtime_error(
          fmt::format("cannot write {}: {}", file.path.string(), std::strerror(errno)));
  };
  std::deque<Draft> drafts;
  for (const FileContents& file : files)
    require(drafts.emplace_back(file.path, drafts.size()).write(file.pieces), file);
  for (std::size_t i = 0; i < files.size(); ++i) require(drafts[i].publish(), files[i]);
}

bool append_line(const std::filesystem::path& path, std::string_view line) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_written = write(file, line.data(), line.size()) == std::ssize(line);
  return close(file) == 0 && is_written;
}

void flush_standard_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::runtime_error(fmt::format("cannot write standard output: {}", std::strerror(errno)));
}

}  // namespace sim
