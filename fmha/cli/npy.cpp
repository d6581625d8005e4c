#include "npy.hpp"

#include <fmt/format.h>

#include <cstring>

#include "host_problem.hpp"
#include "sim/npy/npy.hpp"

namespace fmha::host {
namespace {

template <class Stored>
std::vector<float> to_floats(const npy::Array& array, const auto& convert) {
  std::vector<float> values(array.data.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, &array.data[i * sizeof stored], sizeof stored);
    values[i] = convert(stored);
  }
  return values;
}

}  // namespace

Array read_npy(const std::filesystem::path& path) {
  const npy::Array array = npy::read(path);
  const auto narrow = [](auto value) { return static_cast<float>(value); };
  const auto widen = [](std::uint16_t bits) { return from_bits(bits, Type::fp16); };
  if (array.dtype == "<f2")
    return {.shape = array.shape, .values = to_floats<std::uint16_t>(array, widen)};
  if (array.dtype == "<f4")
    return {.shape = array.shape, .values = to_floats<float>(array, narrow)};
  if (array.dtype == "<f8")
    return {.shape = array.shape, .values = to_floats<double>(array, narrow)};
  throw std::runtime_error(
      fmt::format("cannot read {}: its type is '{}' but must be float16, float32 or float64",
                  path.string(), array.dtype));
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  const auto bytes = std::as_bytes(std::span(array.values));
  const npy::File file{
      .path = path,
      .array = {.dtype = "<f4", .shape = array.shape, .data = {bytes.begin(), bytes.end()}}};
  npy::write({&file, 1});
}

}  // namespace fmha::host
