#pragma once

#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace sim {

struct FileContents {
  std::filesystem::path path;
  std::vector<std::string_view> pieces;  // Written one after another.
};

/// No regular file appears or changes until all have been written whole. Throws
/// std::runtime_error with the file's name and the cause.
void write_whole_files(std::span<const FileContents> files);

/// Appends to a file that exists, in one write, so that the lines of several processes do not mix.
/// Returns whether all of it was written.
bool append_line(const std::filesystem::path& path, std::string_view line);

/// Throws if any of what was printed did not reach standard output.
void flush_standard_output();

}  // namespace sim
