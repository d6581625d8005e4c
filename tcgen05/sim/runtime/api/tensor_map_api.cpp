// The driver API's tensor maps.

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "sim/memory/tensor_map.hpp"
#include "sim/runtime/api/driver.hpp"

using sim::TensorMap;

namespace {

TensorMap::Element element_of(CUtensorMapDataType type) {
  // The driver and tensormap.replace number these three differently.
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64) return TensorMap::Element::f64;
  if (type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16) return TensorMap::Element::bf16;
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ) return TensorMap::Element::f32_ftz;
  return static_cast<TensorMap::Element>(type);
}

void require_rule(bool holds, const char* rule) {
  sim::require(holds, std::string("the tensor map is invalid: ") + rule);
}

// C lets any integer stand for an enum, and a narrower field would hide a wild one.
void require_known(int value, int last, const char* name) {
  require_rule(value >= 0 && value <= last, fmt::format("{} is no {}", value, name).c_str());
}

void store(CUtensorMap* result, TensorMap map, int arch) {
  map.is_for_blackwell = arch >= 100;
  if (const auto rule = map.broken_rule()) require_rule(false, rule->c_str());
  require_rule(
      arch >= 100 || (map.element < TensorMap::Element::b4x16 && map.swizzle_atomicity == 0),
      "only Blackwell has 4- and 6-bit types, and swizzles with larger atoms");
  require_rule(reinterpret_cast<std::uintptr_t>(result) % 64 == 0,
               "the CUtensorMap itself must be aligned to 64 bytes");
  sim::given(result) = std::bit_cast<CUtensorMap>(map.encode());
}

// What both kinds of map have. A value that is too large for its field saturates, and is refused.
TensorMap map_of(CUtensorMapDataType type, cuuint32_t rank, void* address,
                 const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* steps,
                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  require_rule(rank >= 1 && rank <= TensorMap::kMaxRank, "its rank must be from 1 to 5");
  require_rule(extents != nullptr && steps != nullptr && (rank == 1 || strides != nullptr),
               "one of its arrays is null");
  require_known(type, CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B, "CUtensorMapDataType");
  require_known(interleave, CU_TENSOR_MAP_INTERLEAVE_32B, "CUtensorMapInterleave");
  require_known(swizzle, CU_TENSOR_MAP_SWIZZLE_128B_ATOM_64B, "CUtensorMapSwizzle");
  require_known(promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "CUtensorMapL2promotion");
  require_known(fill, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA, "CUtensorMapFloatOOBfill");
  const int mode = std::min<int>(swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  TensorMap map{.address = reinterpret_cast<std::uint64_t>(address),
                .rank = static_cast<std::uint8_t>(rank),
                .element = element_of(type),
                .interleave = static_cast<std::uint8_t>(interleave),
                .swizzle_mode = static_cast<std::uint8_t>(mode),
                .swizzle_atomicity = static_cast<std::uint8_t>(swizzle - mode),
                .fills_with_nan = static_cast<std::uint8_t>(fill),
                .promotion = static_cast<std::uint8_t>(promotion)};
  map.extents.fill(1);
  map.box.fill(1);
  map.steps.fill(1);
  for (unsigned axis = 0; axis < rank; ++axis) {
    map.extents[axis] = extents[axis];
    map.steps[axis] = static_cast<std::uint8_t>(std::min<cuuint32_t>(steps[axis], UINT8_MAX));
    if (axis > 0) map.strides[axis - 1] = strides[axis - 1];
  }
  return map;
}

std::uint16_t saturated(cuuint32_t count) { return std::min<cuuint32_t>(count, UINT16_MAX); }

}  // namespace

extern "C" {

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  return sim::driver_call([&](sim::Device& device) {
    TensorMap map =
        map_of(type, rank, address, extents, strides, steps, interleave, swizzle, promotion, fill);
    require_rule(box != nullptr, "one of its arrays is null");
    std::transform(box, box + rank, map.box.begin(), saturated);
    store(result, map, device.options().arch);
  });
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* extents,
                                 const cuuint64_t* strides, const int* lower_corner,
                                 const int* upper_corner, cuuint32_t channels, cuuint32_t pixels,
                                 const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                 CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                 CUtensorMapFloatOOBfill fill) {
  return sim::driver_call([&](sim::Device& device) {
    TensorMap map =
        map_of(type, rank, address, extents, strides, steps, interleave, swizzle, promotion, fill);
    require_rule(lower_corner != nullptr && upper_corner != nullptr, "one of its arrays is null");
    map.kind = TensorMap::Kind::im2col;
    map.box[0] = saturated(channels);
    map.pixels = saturated(pixels);
    std::copy_n(lower_corner, map.rank - 2, map.lower_corner.begin());
    std::copy_n(upper_corner, map.rank - 2, map.upper_corner.begin());
    store(result, map, device.options().arch);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* result, void* address) {
  return sim::driver_call([&](sim::Device& device) {
    auto map = TensorMap::decode(std::bit_cast<TensorMap::Bytes>(sim::given(result)));
    map.address = reinterpret_cast<std::uint64_t>(address);
    store(result, map, device.options().arch);
  });
}

}  // extern "C"
