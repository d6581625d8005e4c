#include "sim/io/npy.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <deque>
#include <fstream>
#include <sstream>
#include <utility>

#include "sim/io/whole_files.hpp"

namespace npy {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxHeaderBytes = 10'000;  // Both as NumPy itself allows.
constexpr std::size_t kMaxRank = 64;

std::string_view take(std::string_view& rest, std::size_t bytes) {
  if (rest.size() < bytes) throw std::runtime_error("it is cut off inside its header");
  return std::exchange(rest, rest.substr(bytes)).substr(0, bytes);
}

std::string_view take_dictionary(std::string_view& rest) {
  if (!has_signature(rest)) throw std::runtime_error("it is not a .npy file");
  take(rest, kMagic.size());
  const int version = static_cast<unsigned char>(take(rest, 2)[0]);
  if (version < 1 || version > 3)
    throw std::runtime_error(fmt::format("its format is {} but must be 1, 2 or 3", version));
  std::uint32_t length = 0;
  std::ranges::copy(take(rest, version == 1 ? 2 : 4), reinterpret_cast<char*>(&length));
  if (length > kMaxHeaderBytes) throw std::runtime_error("its header is too long");
  return take(rest, length);
}

[[noreturn]] void refuse_entry(std::string_view key) {
  throw std::runtime_error(fmt::format("its header has no plain '{}'", key));
}

// The text from a key's value on.
std::string_view value_of(std::string_view dictionary, std::string_view key) {
  const std::size_t colon = dictionary.find(':', dictionary.find(key));
  const std::size_t start = dictionary.find_first_not_of(": \t\n", colon);
  if (start == std::string_view::npos) refuse_entry(key);
  return dictionary.substr(start);
}

std::string read_dtype(std::string_view dictionary) {
  const std::string_view value = value_of(dictionary, "descr");
  if (value[0] == '[')
    throw std::runtime_error("it holds records; save it as array.view(f'V{array.itemsize}')");
  const std::size_t end = value.find(value[0], 1);
  if ((value[0] != '\'' && value[0] != '"') || end == std::string_view::npos) refuse_entry("descr");
  return std::string(value.substr(1, end - 1));
}

bool is_fortran_ordered(std::string_view dictionary) {
  const std::string_view value = value_of(dictionary, "fortran_order");
  if (!value.starts_with("True") && !value.starts_with("False")) refuse_entry("fortran_order");
  return value[0] == 'T';
}

std::vector<int64_t> read_shape(std::string_view dictionary) {
  const std::string_view value = value_of(dictionary, "shape");
  const std::size_t end = value.find_first_not_of("0123456789L, \t\n", 1);
  if (value[0] != '(' || end == std::string_view::npos || value[end] != ')') refuse_entry("shape");
  std::string text(value.substr(1, end - 1));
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
  if (shape.size() > kMaxRank) throw std::runtime_error("it has more than 64 axes");
  return shape;
}

// Where an element of a C-ordered array is in a Fortran-ordered one.
int64_t fortran_index(int64_t index, const std::vector<int64_t>& shape) {
  int64_t result = 0;
  for (auto extent = shape.rbegin(); extent != shape.rend(); index /= *extent++)
    result = result * *extent + index % *extent;
  return result;
}

// NumPy's own void type is '|V'. With a byte order it is a number that NumPy cannot name, as bf16.
void make_little_endian(Array& array) {
  const char kind = array.dtype[1];
  std::size_t word = item_bytes(array.dtype);
  if (kind == 'c') word = std::max<std::size_t>(word / 2, 1);
  if (kind == 'U') word = 4;
  if (array.dtype[0] == '>' && kind != 'S') {
    for (std::size_t at = 0; at + word <= array.data.size(); at += word)
      std::ranges::reverse(std::span(array.data).subspan(at, word));
  }
  if (array.dtype[0] != '|') array.dtype[0] = '<';
}

// In a double, which cannot overflow and is exact for any size that a file can have.
double data_bytes(const Array& array) {
  auto bytes = static_cast<double>(item_bytes(array.dtype));
  for (const int64_t extent : array.shape) bytes *= static_cast<double>(extent);
  return std::ranges::count(array.shape, 0) != 0 ? 0 : bytes;
}

// Everything before the data, padded to 64 bytes.
std::string header_of(const Array& array) {
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", array.dtype,
                  fmt::join(array.shape, ", "), array.shape.size() == 1 ? "," : "");
  constexpr std::size_t kPrefixBytes = 10;
  header.append(63 - (kPrefixBytes + header.size()) % 64, ' ') += '\n';
  return std::string(kMagic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
         static_cast<char>(header.size() / 256) + header;
}

}  // namespace

std::size_t item_bytes(std::string_view dtype) {
  std::uint32_t count = 0;
  if (dtype.size() < 3 || dtype.find_first_of("<>=|") != 0 ||
      dtype.find_first_of("biufcmMSUV") != 1 ||
      std::from_chars(dtype.data() + 2, dtype.data() + dtype.size(), count).ec != std::errc{} ||
      count == 0) {
    throw std::runtime_error(fmt::format("its type '{}' is not plain data", dtype));
  }
  return std::size_t{count} * (dtype[1] == 'U' ? 4 : 1);
}

bool has_signature(std::string_view start) { return start.starts_with(kMagic); }

Array parse(std::string_view contents) {
  const std::string_view dictionary = take_dictionary(contents);
  Array array{.dtype = read_dtype(dictionary), .shape = read_shape(dictionary), .data = {}};
  const bool transposed = is_fortran_ordered(dictionary);
  const std::size_t item = item_bytes(array.dtype);
  const double wanted = data_bytes(array);
  if (wanted != static_cast<double>(contents.size())) {
    throw std::runtime_error(fmt::format("its shape ({}) needs {:.0f} bytes of data, but it has {}",
                                         fmt::join(array.shape, ", "), wanted, contents.size()));
  }
  const auto stored = std::as_bytes(std::span(contents));
  array.data.assign(stored.begin(), stored.end());
  for (int64_t i = 0; transposed && i * item < stored.size(); ++i)
    std::memcpy(&array.data[i * item], &stored[fortran_index(i, array.shape) * item], item);
  make_little_endian(array);
  return array;
}

Array read_from(const Reader& reader, std::uint64_t max_bytes) {
  constexpr std::size_t kChunkBytes = 1 << 16;  // More than any header.
  std::string contents;
  const auto read_beyond = [&](std::size_t size) {
    for (std::size_t count = 1; count != 0 && contents.size() <= size;) {
      const std::size_t start = contents.size();
      contents.resize(start + kChunkBytes);
      count = reader(std::span(contents).subspan(start));
      contents.resize(start + count);
    }
  };
  read_beyond(kChunkBytes - 1);
  std::string_view rest = contents;
  const std::string_view dictionary = take_dictionary(rest);
  const Array array{.dtype = read_dtype(dictionary), .shape = read_shape(dictionary), .data = {}};
  if (data_bytes(array) > static_cast<double>(max_bytes)) {
    throw std::runtime_error(fmt::format("its shape ({}) needs more than the limit of {} GiB",
                                         fmt::join(array.shape, ", "), max_bytes >> 30));
  }
  const auto size = contents.size() - rest.size() + static_cast<std::size_t>(data_bytes(array));
  read_beyond(size + kChunkBytes);
  if (contents.size() > size + kChunkBytes) {
    throw std::runtime_error(
        fmt::format("it has more data than its shape ({}) needs", fmt::join(array.shape, ", ")));
  }
  return parse(contents);
}

Array read(const fs::path& path) {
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

void write(std::span<const File> files) {
  std::deque<std::string> headers;
  std::vector<sim::FileContents> contents;
  for (const auto& [path, array] : files) {
    const std::string_view data(reinterpret_cast<const char*>(array.data.data()),
                                array.data.size());
    contents.push_back({.path = path, .pieces = {headers.emplace_back(header_of(array)), data}});
  }
  sim::write_whole_files(contents);
}

}  // namespace npy
