#include "npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>
#include <regex>
#include <sstream>

#include "host_problem.hpp"

namespace fmha::host {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 10'000;  // As NumPy itself allows.

struct Header {
  std::size_t element_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape{};
};

std::string_view take(std::string_view& rest, std::size_t bytes) {
  if (rest.size() < bytes) throw std::runtime_error("it is cut off inside its header");
  return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
}

std::string find_entry(const std::string& dictionary, const std::string& key,
                       const std::string& value_pattern) {
  std::smatch match;
  if (!std::regex_search(dictionary, match,
                         std::regex("['\"]" + key + "['\"]\\s*:\\s*" + value_pattern))) {
    throw std::runtime_error(fmt::format("its header has no plain '{}'", key));
  }
  return match[1];
}

std::vector<int64_t> parse_shape(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  std::vector<int64_t> shape;
  for (std::string word; words >> word;) {
    if (std::from_chars(word.data(), word.data() + word.size(), shape.emplace_back()).ec !=
            std::errc{} ||
        shape.back() > INT32_MAX) {
      throw std::runtime_error(fmt::format("its extent {} is beyond 2^31", word));
    }
  }
  return shape;
}

Header take_header(std::string_view& rest) {
  if (!rest.starts_with(kMagic)) throw std::runtime_error("it is not a .npy file");
  take(rest, kMagic.size());
  const int version = static_cast<unsigned char>(take(rest, 2)[0]);
  if (version < 1 || version > 3)
    throw std::runtime_error(fmt::format("its format is {} but must be 1, 2 or 3", version));
  std::uint32_t length = 0;
  const std::string_view length_bytes = take(rest, version == 1 ? 2 : 4);
  std::ranges::copy(length_bytes, reinterpret_cast<char*>(&length));
  if (length > kMaxHeaderBytes) throw std::runtime_error("its header is too long");
  const std::string dictionary(take(rest, length));

  const std::string type = find_entry(dictionary, "descr", "['\"]([^'\"]*)['\"]");
  if (!std::regex_match(type, std::regex("[<>=]f[248]"))) {
    throw std::runtime_error(
        fmt::format("its type is '{}' but must be float16, float32 or float64", type));
  }
  return {.element_bytes = static_cast<std::size_t>(type[2] - '0'),
          .big_endian = type[0] == '>',
          .fortran_order = find_entry(dictionary, "fortran_order", "(True|False)") == "True",
          .shape = parse_shape(find_entry(dictionary, "shape", R"(\(([0-9L,\s]*)\))"))};
}

float decode(const Header& header, std::string_view bytes) {
  std::uint64_t bits = 0;
  auto* destination = reinterpret_cast<char*>(&bits);
  header.big_endian ? std::reverse_copy(bytes.begin(), bytes.end(), destination)
                    : std::copy(bytes.begin(), bytes.end(), destination);
  if (bytes.size() == 2) return from_bits(static_cast<std::uint16_t>(bits), Type::fp16);
  return bytes.size() == 4 ? std::bit_cast<float>(static_cast<std::uint32_t>(bits))
                           : static_cast<float>(std::bit_cast<double>(bits));
}

// Where an element of a C-ordered array is in a Fortran-ordered one.
int64_t fortran_index(int64_t index, const std::vector<int64_t>& shape) {
  int64_t result = 0;
  for (auto extent = shape.rbegin(); extent != shape.rend(); index /= *extent++)
    result = result * *extent + index % *extent;
  return result;
}

Array parse(std::string_view rest) {
  const Header header = take_header(rest);
  auto wanted = static_cast<double>(header.element_bytes);
  for (const int64_t extent : header.shape) wanted *= static_cast<double>(extent);
  if (wanted != static_cast<double>(rest.size())) {
    throw std::runtime_error(fmt::format("its shape ({}) needs {:.0f} bytes of data, but it has {}",
                                         fmt::join(header.shape, ", "), wanted, rest.size()));
  }
  Array array{.shape = header.shape,
              .values = std::vector<float>(rest.size() / header.element_bytes)};
  for (int64_t i = 0; i < std::ssize(array.values); ++i) {
    const int64_t stored_at = header.fortran_order ? fortran_index(i, header.shape) : i;
    array.values[i] =
        decode(header, rest.substr(stored_at * header.element_bytes, header.element_bytes));
  }
  return array;
}

bool write_whole(const fs::path& path, const Array& array) {
  std::string header =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}{}), }}",
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  constexpr std::size_t kPrefixBytes = 10;
  header.append(63 - (kPrefixBytes + header.size()) % 64, ' ') += '\n';
  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size() % 256)
       << static_cast<char>(header.size() / 256) << header;
  file.write(reinterpret_cast<const char*>(array.values.data()), std::ssize(array.values) * 4);
  file.close();
  return file.good();
}

}  // namespace

Array read_npy(const fs::path& path) {
  try {
    const std::ifstream file(path, std::ios::binary);
    if (!file) throw std::runtime_error(std::strerror(errno));
    std::ostringstream contents;
    contents << file.rdbuf();
    return parse(contents.view());
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", path.string(), error.what()));
  }
}

void write_npy(const fs::path& path, const Array& array) {
  // Renaming over a device, a pipe or a link would replace it.
  const fs::file_status existing = fs::symlink_status(path);
  const bool in_place = fs::exists(existing) && !fs::is_regular_file(existing);
  const fs::path draft =
      in_place ? path : fs::path(fmt::format("{}.{}.tmp", path.string(), getpid()));
  if (write_whole(draft, array) && (in_place || std::rename(draft.c_str(), path.c_str()) == 0))
    return;
  const std::string cause = std::strerror(errno);
  if (!in_place) unlink(draft.c_str());
  throw std::runtime_error(fmt::format("cannot write {}: {}", path.string(), cause));
}

}  // namespace fmha::host
