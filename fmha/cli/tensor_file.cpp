#include "tensor_file.hpp"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <sstream>

#include "host_problem.hpp"
#include "safetensors.hpp"

namespace fmha::host {
namespace {

template <class Stored>
std::vector<float> convert(const npy::Array& array, const auto& to_float) {
  std::vector<float> values(array.data.size() / sizeof(Stored));
  for (std::size_t i = 0; i < values.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, &array.data[i * sizeof stored], sizeof stored);
    values[i] = to_float(stored);
  }
  return values;
}

float narrow(double value) {
  const auto narrowed = static_cast<float>(value);
  if (std::isinf(narrowed) && !std::isinf(value))
    throw std::runtime_error(fmt::format("it holds {}, which is too large for fp32", value));
  return narrowed;
}

std::vector<float> to_floats(const npy::Array& array) {
  if (array.dtype == "<f8") return convert<double>(array, narrow);
  if (array.dtype == "<f4") return convert<float>(array, narrow);
  if (array.dtype == "<f2" || array.dtype == safetensors::kBf16) {
    const Type type = array.dtype == "<f2" ? Type::fp16 : Type::bf16;
    return convert<std::uint16_t>(array, [=](auto bits) { return from_bits(bits, type); });
  }
  throw std::runtime_error(fmt::format(
      "its type is '{}' but must be float16, float32 or float64{}", array.dtype,
      array.dtype.ends_with("V2") ? "; save bfloat16 as float32, or as safetensors" : ""));
}

const char* explain_other_format(std::string_view start) {
  if (start.empty()) return "it is empty";
  if (start.starts_with("PK"))
    return "it is a zip archive, as from numpy.savez or torch.save; use numpy.save or safetensors";
  if (start.starts_with("version h")) return "it is a Git LFS pointer, and not the data";
  return start.size() < safetensors::kSignatureBytes
             ? "it is cut off, or is neither a .npy nor a safetensors file"
             : "it is neither a .npy nor a safetensors file";
}

npy::Array read_stored(const Source& source, std::span<const std::string_view> usual_names) {
  if (std::filesystem::is_directory(source.path)) throw std::runtime_error("it is a folder");
  std::ifstream file(source.path, std::ios::binary);
  if (!file) throw std::runtime_error(std::strerror(errno));
  std::string start(safetensors::kSignatureBytes, '\0');
  start.resize(file.read(start.data(), std::ssize(start)).gcount());
  if (npy::has_signature(start)) {
    if (!source.tensor.empty())
      throw std::runtime_error("a .npy file has no names, so drop :" + source.tensor);
    std::ostringstream contents;
    contents << start << file.rdbuf();
    return npy::parse(contents.view());
  }
  if (!safetensors::has_signature(start)) throw std::runtime_error(explain_other_format(start));
  return safetensors::read(file, source.tensor, usual_names);
}

}  // namespace

Source Source::parse(const std::string& text) {
  std::error_code ignored;
  if (std::filesystem::exists(text, ignored)) return {.path = text};
  for (auto colon = text.find(':'); colon != std::string::npos; colon = text.find(':', colon + 1)) {
    if (std::filesystem::is_regular_file(text.substr(0, colon), ignored))
      return {.path = text.substr(0, colon), .tensor = text.substr(colon + 1)};
  }
  return {.path = text};
}

Array read_array(const Source& source, std::span<const std::string_view> usual_names) {
  try {
    const npy::Array stored = read_stored(source, usual_names);
    return {.shape = stored.shape, .values = to_floats(stored)};
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("cannot read {}: {}", source.path.string(), error.what()));
  }
}

npy::File npy_file(const std::filesystem::path& path, const Array& array) {
  const auto bytes = std::as_bytes(std::span(array.values));
  return {.path = path,
          .array = {.dtype = "<f4", .shape = array.shape, .data = {bytes.begin(), bytes.end()}}};
}

}  // namespace fmha::host
