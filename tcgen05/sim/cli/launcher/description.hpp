#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/io/bad_input.hpp"

// A launch description, as docs/running.md defines it. Each `place` is a path into the document,
// such as "arguments[3].box".
namespace sim::launcher {

inline constexpr int kFormatVersion = 1;
inline constexpr std::size_t kMaxDescriptionBytes = std::size_t{1} << 20;

struct Buffer {
  std::string place;
  std::string in;  // If it is empty, `dtype`, `shape` and `zeroed` describe the buffer.
  std::string out;
  std::string dtype;
  std::vector<std::int64_t> shape;
  bool zeroed = false;
};

struct Scalar {
  std::vector<std::byte> bytes;
  std::size_t alignment = 1;
};

struct Pointer {
  std::string buffer;
  std::uint64_t offset = 0;
};

/// Axes are in NumPy's order, the contiguous one last. What is absent comes from the buffer.
struct TensorMap {
  Pointer start;
  std::optional<CUtensorMapDataType> type;
  std::vector<std::uint64_t> shape;
  std::vector<std::uint64_t> strides;
  std::vector<std::uint64_t> box;
  std::vector<std::uint64_t> steps;
  CUtensorMapSwizzle swizzle = CU_TENSOR_MAP_SWIZZLE_NONE;
  bool fills_with_nan = false;
};

struct Argument {
  using Fields = std::vector<Argument>;

  std::string place;
  std::variant<Scalar, Pointer, TensorMap, Fields> value;
};

struct Description {
  using Extents = std::array<unsigned, 3>;

  std::string ptx;
  std::string kernel;  // Empty for the module's only one.
  Extents grid{};
  Extents block{};
  std::optional<Extents> cluster;
  int shared_bytes = 0;
  std::map<std::string, Buffer> buffers;
  std::vector<Argument> arguments;
};

/// A description's file, cut off one byte past the limit. Throws BadInput.
std::string read_text(const std::string& path);

/// Opens no file. Throws BadInput.
Description parse_description(std::string_view text);

/// An element type of tensor maps, and the NumPy type that stands for it, if any.
struct MapType {
  std::string_view name;
  std::string_view dtype;
  CUtensorMapDataType code;
  int bits;
};

inline constexpr std::array<MapType, 18> kMapTypes{{
    {"u8", "|u1", CU_TENSOR_MAP_DATA_TYPE_UINT8, 8},
    {"s8", "|i1", CU_TENSOR_MAP_DATA_TYPE_UINT8, 8},
    {"u16", "<u2", CU_TENSOR_MAP_DATA_TYPE_UINT16, 16},
    {"s16", "<i2", CU_TENSOR_MAP_DATA_TYPE_UINT16, 16},
    {"u32", "<u4", CU_TENSOR_MAP_DATA_TYPE_UINT32, 32},
    {"s32", "<i4", CU_TENSOR_MAP_DATA_TYPE_INT32, 32},
    {"u64", "<u8", CU_TENSOR_MAP_DATA_TYPE_UINT64, 64},
    {"s64", "<i8", CU_TENSOR_MAP_DATA_TYPE_INT64, 64},
    {"f16", "<f2", CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 16},
    {"f32", "<f4", CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 32},
    {"f64", "<f8", CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 64},
    {"bf16", "", CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 16},
    {"f32_ftz", "", CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ, 32},
    {"tf32", "", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 32},
    {"tf32_ftz", "", CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, 32},
    {"b4x16", "", CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B, 4},
    {"b4x16_p64", "", CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B, 4},
    {"b6x16_p32", "", CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, 6},
}};

}  // namespace sim::launcher
