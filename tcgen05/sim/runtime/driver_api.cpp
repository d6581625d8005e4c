// The part of the driver API that programs on the runtime API use.

#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/tensor_map.hpp"
#include "sim/runtime/device.hpp"
#include "sim/runtime/export.hpp"

using sim::TensorMap;

namespace {

TensorMap::Element element_of(CUtensorMapDataType type) {
  // The driver and tensormap.replace number these three differently.
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT64) return TensorMap::Element::f64;
  if (type == CU_TENSOR_MAP_DATA_TYPE_BFLOAT16) return TensorMap::Element::bf16;
  if (type == CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ) return TensorMap::Element::f32_ftz;
  return static_cast<TensorMap::Element>(type);
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuDriverGetVersion(int* version) {
  return static_cast<CUresult>(cudaDriverGetVersion(version));
}

// The two APIs number their errors alike.
CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = cudaGetErrorString(static_cast<cudaError_t>(error));
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(CUtensorMap* result, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* box, const cuuint32_t* steps,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill fill) {
  if (result == nullptr || rank > TensorMap::kMaxRank) return CUDA_ERROR_INVALID_VALUE;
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
  if (map.broken_rule()) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(result, &map, sizeof map);
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = dlsym(RTLD_DEFAULT, symbol);
  if (status != nullptr)
    *status =
        *function != nullptr ? cudaDriverEntryPointSuccess : cudaDriverEntryPointSymbolNotFound;
  return cudaSuccess;
}

SIM_PER_THREAD_ALIAS(cudaGetDriverEntryPointByVersion, _ptsz)

}  // extern "C"
