#include "sim/io/overwrite.hpp"

#include <fmt/format.h>

#include "sim/io/bad_input.hpp"

namespace sim {

namespace fs = std::filesystem;

// Opening a dangling link creates its target, but weakly_canonical does not follow one.
fs::path destination_of(fs::path path) {
  constexpr int kMaxLinks = 40;  // Linux follows no more.
  std::error_code error;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, error); ++links)
    path = path.parent_path() / fs::read_symlink(path, error);
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? path : canonical;
}

bool is_same_file(const fs::path& first, const fs::path& second) {
  if (first.empty() || second.empty()) return false;
  std::error_code error;
  if (!fs::exists(first, error)) return destination_of(first) == destination_of(second);
  return fs::is_regular_file(first, error) && fs::equivalent(first, second, error);
}

void require_no_overwrite(std::span<const FileUse> inputs, std::span<const FileUse> outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto& [role, path] = outputs[i];
    for (const FileUse& input : inputs) {
      if (is_same_file(path, input.path))
        throw BadInput(role, fmt::format("writing {} would overwrite {}; choose another file",
                                         path.string(), input.role));
    }
    for (const FileUse& earlier : outputs.first(i)) {
      if (is_same_file(path, earlier.path))
        throw BadInput(role, fmt::format("{} is also the file of {}; choose another", path.string(),
                                         earlier.role));
    }
  }
}

}  // namespace sim
