// The driver API's tensor maps.

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/memory/tensor_map.hpp"
#include "sim/runtime/driver.hpp"

using sim::TensorMap;

namespace {

TensorMap::Element element_of(CUtensorMapDataType type) {
  // The driver and tensormap.replace number these three differently.
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64) return TensorMap::Element::f64;
  if (type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16) return TensorMap::Element::bf16;
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ) return TensorMap::Element::f32_ftz;
  return static_cast<TensorMap::Element>(type);
}

CUresult store(CUtensorMap* result, const TensorMap& map) {
  return sim::driver_call([&](sim::Device&) {
    if (const auto rule = map.broken_rule())
      throw sim::ApiError{.reason = "the tensor map is invalid: " + *rule};
    std::memcpy(&sim::given(result), &map, sizeof map);
  });
}

}  // namespace

extern "C" {

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  if (rank > TensorMap::kMaxRank || extents == nullptr || box == nullptr || steps == nullptr ||
      (rank > 1 && strides == nullptr))
    return CUDA_ERROR_INVALID_VALUE;
  const int mode = std::min<int>(swizzle, CU_TENSOR_MAP_SWIZZLE_128B);
  TensorMap map{.address = reinterpret_cast<std::uint64_t>(address),
                .rank = static_cast<std::uint8_t>(rank),
                .element = element_of(type),
                .interleave = static_cast<std::uint8_t>(interleave),
                .swizzle_mode = static_cast<std::uint8_t>(mode),
                .swizzle_atomicity = static_cast<std::uint8_t>(swizzle - mode),
                .fills_with_nan = static_cast<std::uint8_t>(fill)};
  for (unsigned axis = 0; axis < rank; ++axis) {
    map.extents[axis] = extents[axis];
    map.box[axis] = static_cast<std::uint16_t>(std::min<cuuint32_t>(box[axis], UINT16_MAX));
    map.steps[axis] = static_cast<std::uint8_t>(std::min<cuuint32_t>(steps[axis], UINT8_MAX));
    if (axis > 0) map.strides[axis - 1] = strides[axis - 1];
  }
  return store(result, map);
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* result, void* address) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  auto map = std::bit_cast<TensorMap>(*result);
  map.address = reinterpret_cast<std::uint64_t>(address);
  return store(result, map);
}

}  // extern "C"
