#include "npz.hpp"

#include <fmt/core.h>
#include <zip.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

namespace fmha::host::npz {
namespace {

constexpr zip_int64_t kMaxMembers = 65'536;
constexpr std::string_view kSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

// Reading to the end also compares the member's checksum.
npy::Array read_member(const Archive& archive, zip_uint64_t index) {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> member(
      zip_fopen_index(archive.get(), index, 0), zip_fclose);
  if (member == nullptr) throw std::runtime_error(zip_strerror(archive.get()));
  const auto read = [&](std::span<char> buffer) {
    const zip_int64_t count = zip_fread(member.get(), buffer.data(), buffer.size());
    if (count < 0)
      throw std::runtime_error(fmt::format("it is damaged: {}", zip_file_strerror(member.get())));
    return static_cast<std::size_t>(count);
  };
  return npy::read_from(read, kMaxArrayBytes);
}

}  // namespace

bool has_signature(std::string_view start) { return start.starts_with("PK\3\4"); }

npy::Array read(const std::filesystem::path& path, TensorName name) {
  if (!std::filesystem::is_regular_file(path))
    throw std::runtime_error("a .npz must come from a file, and not from a pipe");
  const Archive archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (archive == nullptr) throw std::runtime_error("its zip archive is damaged or cut off");
  const zip_int64_t members = zip_get_num_entries(archive.get(), 0);
  if (members > kMaxMembers) throw std::runtime_error("it holds more than 65,536 files");

  std::vector<std::string> names;
  std::vector<zip_uint64_t> indices;
  for (zip_int64_t index = 0; index < members; ++index) {
    const char* text = zip_get_name(archive.get(), index, 0);
    const std::string_view member = text == nullptr ? "" : text;
    // The Finder adds a file of attributes for each one that it compresses.
    if (!member.ends_with(kSuffix) || member.starts_with("__MACOSX/")) continue;
    names.emplace_back(member.substr(0, member.size() - kSuffix.size()));
    indices.push_back(index);
  }
  if (names.empty()) {
    throw std::runtime_error(
        "it is a zip archive with no .npy file in it, as from torch.save; use safetensors");
  }

  // As in numpy.load, the member's whole name will do too.
  if (name.exact.ends_with(kSuffix) && std::ranges::count(names, name.exact) == 0)
    name.exact.resize(name.exact.size() - kSuffix.size());
  const std::size_t chosen = name.index_in(names);
  try {
    return read_member(archive, indices[chosen]);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("{}: {}", names[chosen], error.what()));
  }
}

}  // namespace fmha::host::npz
