#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace sim {

/// A file that a command reads or writes. `role` names it in messages, as "--out" or "the program".
struct FileUse {
  std::string role;
  std::filesystem::path path;  // Empty if the option was not given.
};

/// The file that writing to `path` changes or creates.
std::filesystem::path destination_of(std::filesystem::path path);

/// Whether writing to one path would change the other, through any link or spelling. Neither need
/// exist. Devices and pipes, such as /dev/null, hold nothing to lose and never count.
bool is_same_file(const std::filesystem::path& first, const std::filesystem::path& second);

/// Throws BadInput if an output would overwrite an input or another output.
void require_no_overwrite(std::span<const FileUse> inputs, std::span<const FileUse> outputs);

}  // namespace sim
