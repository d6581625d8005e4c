#include "sim/cli/launcher/description.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>

#include "sim/io/json_node.hpp"
#include "sim/numerics/float_format.hpp"
#include "sim/ptx/type.hpp"

namespace sim::launcher {
namespace {

constexpr std::uint64_t kMaxBufferBytes = std::uint64_t{1} << 40;
constexpr std::size_t kMaxArguments = 4096;

// The entry of a table that a node names.
template <class Table>
auto choose(const Node& node, const Table& table) {
  std::string names;
  for (const auto& entry : table) {
    if (entry.name == (node.value.is_string() ? node.text() : node.value.dump())) return entry;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", entry.name);
  }
  node.fail_expecting("one of " + names);
}

std::vector<std::uint64_t> read_numbers(const Node& node, std::size_t fewest, std::size_t most,
                                        std::int64_t lowest, std::uint64_t highest) {
  std::vector<std::uint64_t> numbers;
  for (const Node& element : node.elements(fewest, most))
    numbers.push_back(element.integer(lowest, highest));
  return numbers;
}

Description::Extents read_extents(const Node& node) {
  Description::Extents extents{1, 1, 1};
  if (node.value.is_array()) {
    std::ranges::copy(read_numbers(node, 1, 3, 1, INT32_MAX), extents.begin());
  } else {
    extents[0] = static_cast<unsigned>(node.integer(1, INT32_MAX));
  }
  return extents;
}

Buffer read_buffer(const Node& node) {
  struct Dtype {
    std::string_view name;
    std::string_view code;
  };
  static constexpr Dtype kDtypes[] = {{"bool", "|b1"},    {"int8", "|i1"},    {"uint8", "|u1"},
                                      {"int16", "<i2"},   {"uint16", "<u2"},  {"int32", "<i4"},
                                      {"uint32", "<u4"},  {"int64", "<i8"},   {"uint64", "<u8"},
                                      {"float16", "<f2"}, {"float32", "<f4"}, {"float64", "<f8"}};
  Buffer buffer;
  buffer.place = node.place;
  if (const auto out = node.find("out")) buffer.out = out->text();
  if (const auto in = node.find("in")) {
    node.allow_only({"in", "out"});
    buffer.in = in->text();
    return buffer;
  }
  node.allow_only({"in", "out", "dtype", "shape", "zeroed"});
  buffer.dtype = choose(node.at("dtype"), kDtypes).code;
  double bytes = buffer.dtype.back() - '0';
  for (const std::uint64_t extent : read_numbers(node.at("shape"), 0, 32, 0, INT32_MAX)) {
    buffer.shape.push_back(static_cast<std::int64_t>(extent));
    bytes *= static_cast<double>(std::max<std::uint64_t>(extent, 1));
  }
  if (bytes > kMaxBufferBytes) node.at("shape").fail("a buffer may have 2^40 bytes at most");
  if (const auto zeroed = node.find("zeroed")) buffer.zeroed = zeroed->flag();
  return buffer;
}

Scalar scalar_of(std::uint64_t bits, std::size_t size) {
  Scalar scalar{.bytes = std::vector<std::byte>(size), .alignment = size};
  std::memcpy(scalar.bytes.data(), &bits, size);
  return scalar;
}

Scalar read_number(const Node& node, const ptx::Type& type) {
  if (type.is_float()) return scalar_of(float_format(type.name).encode(node.real()), type.bytes());
  const std::uint64_t highest = UINT64_MAX >> (64 - type.bits + (type.is_signed() ? 1 : 0));
  return scalar_of(
      node.integer(type.is_signed() ? static_cast<std::int64_t>(~highest) : 0, highest),
      type.bytes());
}

Scalar read_hex(const Node& node) {
  const std::string digits = node.text();
  if (digits.size() % 2 != 0 ||
      digits.find_first_not_of("0123456789abcdefABCDEF") != std::string::npos)
    node.fail_expecting("two hexadecimal digits for each byte");
  Scalar scalar;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    std::uint8_t byte = 0;
    std::from_chars(&digits[at], &digits[at + 2], byte, 16);
    scalar.bytes.push_back(std::byte{byte});
  }
  return scalar;
}

Pointer read_pointer(const Node& node, const std::string& key, const Description& description) {
  Pointer pointer{.buffer = node.at(key).text()};
  if (!description.buffers.contains(pointer.buffer))
    node.at(key).fail(fmt::format("\"buffers\" has no \"{}\"", pointer.buffer));
  if (const auto offset = node.find("offset")) pointer.offset = offset->integer(0, kMaxBufferBytes);
  return pointer;
}

TensorMap read_tensor_map(const Node& node, const Description& description) {
  struct Swizzle {
    std::string_view name;
    CUtensorMapSwizzle code;
  };
  static constexpr Swizzle kSwizzles[] = {
      {"0", CU_TENSOR_MAP_SWIZZLE_NONE},
      {"32", CU_TENSOR_MAP_SWIZZLE_32B},
      {"64", CU_TENSOR_MAP_SWIZZLE_64B},
      {"128", CU_TENSOR_MAP_SWIZZLE_128B},
      {"128_atom32", CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B},
      {"128_atom32_flip8", CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B_FLIP_8B},
      {"128_atom64", CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B}};
  node.allow_only(
      {"tensor_map", "offset", "type", "shape", "strides", "box", "steps", "swizzle", "nan_fill"});
  TensorMap map;
  map.start = read_pointer(node, "tensor_map", description);
  map.box = read_numbers(node.at("box"), 1, 5, 1, 256);
  const auto per_axis = [&](const char* key, std::int64_t lowest, std::uint64_t highest) {
    const auto list = node.find(key);
    return list ? read_numbers(*list, map.box.size(), map.box.size(), lowest, highest)
                : std::vector<std::uint64_t>{};
  };
  map.shape = per_axis("shape", 1, std::uint64_t{1} << 32);
  map.strides = per_axis("strides", 0, kMaxBufferBytes);
  map.steps = per_axis("steps", 1, 8);
  if (!map.strides.empty() && map.strides.back() != 1)
    node.at("strides").fail("strides count elements, and the last must be 1");
  if (const auto type = node.find("type")) map.type = choose(*type, kMapTypes).code;
  if (const auto swizzle = node.find("swizzle")) map.swizzle = choose(*swizzle, kSwizzles).code;
  if (const auto fill = node.find("nan_fill")) map.fills_with_nan = fill->flag();
  return map;
}

Argument::Fields read_arguments(const Node& list, const Description& description);

decltype(Argument::value) read_value(const Node& node, const Description& description) {
  if (node.value.is_null()) return scalar_of(0, sizeof(CUdeviceptr));
  if (node.find("tensor_map")) return read_tensor_map(node, description);
  if (node.find("buffer")) {
    node.allow_only({"buffer", "offset"});
    return read_pointer(node, "buffer", description);
  }
  node.allow_only({"buffer", "tensor_map", "struct", "bytes", "s8", "s16", "s32", "s64", "u8",
                   "u16", "u32", "u64", "f16", "bf16", "f32", "f64"});
  if (node.value.size() != 1) node.fail_expecting(R"(one key, as in {"s32": 5})");
  const std::string key = node.keys().front();
  if (const auto type = ptx::find_type(key)) return read_number(node.at(key), *type);
  if (key == "bytes") return read_hex(node.at(key));
  return read_arguments(node.at(key), description);
}

Argument::Fields read_arguments(const Node& list, const Description& description) {
  Argument::Fields arguments;
  for (const Node& node : list.elements(0, kMaxArguments))
    arguments.push_back({.place = node.place, .value = read_value(node, description)});
  return arguments;
}

}  // namespace

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string text(kMaxDescriptionBytes + 1, '\0');
  file.read(text.data(), std::ssize(text));
  if (!file && !file.eof())
    throw BadInput("", fmt::format("cannot read it: {}", std::strerror(errno)));
  text.resize(file.gcount());
  return text;
}

Description parse_description(std::string_view text) {
  if (text.size() > kMaxDescriptionBytes) throw BadInput("", "it is longer than 1 MiB");
  const nlohmann::json document = parse_json(text);
  const Node root{.value = document, .place = ""};
  if (const auto version = root.at("version").integer(1, INT32_MAX); version > kFormatVersion) {
    root.at("version").fail(fmt::format(
        "version {} needs a later tcgen05-sim; this one reads up to {}", version, kFormatVersion));
  }
  root.allow_only({"version", "ptx", "kernel", "grid", "block", "cluster", "shared_bytes",
                   "buffers", "arguments"});

  Description description;
  description.ptx = root.at("ptx").text();
  if (const auto kernel = root.find("kernel")) description.kernel = kernel->text();
  description.grid = read_extents(root.at("grid"));
  description.block = read_extents(root.at("block"));
  if (const auto cluster = root.find("cluster")) description.cluster = read_extents(*cluster);
  if (const auto shared = root.find("shared_bytes"))
    description.shared_bytes = static_cast<int>(shared->integer(0, INT32_MAX));
  if (const auto buffers = root.find("buffers")) {
    for (const std::string& name : buffers->keys())
      description.buffers[name] = read_buffer(buffers->at(name));
  }
  if (const auto arguments = root.find("arguments"))
    description.arguments = read_arguments(*arguments, description);
  return description;
}

}  // namespace sim::launcher
