#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// NumPy's .npy files, for all the tools. Failures throw std::runtime_error with the cause, and with
// the file's name where there is one.
namespace npy {

struct Array {
  std::string dtype;  // As NumPy spells it: "<f4", "|u1", "<V2". Never big-endian.
  std::vector<std::int64_t> shape;
  std::vector<std::byte> data;  // The last axis is contiguous.
};

struct File {
  std::filesystem::path path;
  Array array;
};

/// The size of one element. Records and Python objects have none, and are refused.
std::size_t item_bytes(std::string_view dtype);

/// Whether a file that begins so is a .npy file. Six bytes are enough.
bool has_signature(std::string_view start);

/// Takes either byte order and either axis order, in formats 1 to 3.
Array parse(std::string_view contents);
Array read(const std::filesystem::path& path);

/// Puts the next bytes into a buffer, and returns their number: 0 at the end.
using Reader = std::function<std::size_t(std::span<char>)>;
/// Refuses a bad header, or one that asks for more than `max_bytes`, before it reads the data.
Array read_from(const Reader& reader, std::uint64_t max_bytes);

/// Writes format 1.0. No regular file appears or changes until all have been written whole.
void write(std::span<const File> files);

}  // namespace npy
