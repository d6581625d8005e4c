#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>
#include <string>

#include <tcgen05/tensor_map.hpp>

namespace tcgen05 {
namespace {

using EncodeTiled = decltype(&cuTensorMapEncodeTiled);

Status broken(const std::string& what, std::int64_t value, const char* rule) {
  return {Status::Code::invalid_argument, what + " is " + std::to_string(value) + " but " + rule};
}

Status broken_axis(int axis, const char* field, std::int64_t value, const char* rule) {
  return broken("axes[" + std::to_string(axis) + "]." + field, value, rule);
}

Status validate_axis(int index, const TensorAxis& axis, int element_bits) {
  if (axis.extent < 1 || axis.extent > std::int64_t{1} << 32) {
    return broken_axis(index, "extent", axis.extent, "must be from 1 to 2^32");
  }
  if (axis.box < 1 || axis.box > 256)
    return broken_axis(index, "box", axis.box, "must be from 1 to 256");
  if (index == 0) {
    if (axis.stride != 1) return broken_axis(0, "stride", axis.stride, "must be 1");
    if (axis.box * element_bits % 128 != 0)
      return broken_axis(0, "box", axis.box, "must span a multiple of 16 bytes");
  } else if (axis.stride < 0 || axis.stride >= (std::int64_t{1} << 43) / element_bits ||
             axis.stride * element_bits % 128 != 0) {
    return broken_axis(index, "stride", axis.stride, "must span a multiple of 16 bytes below 2^40");
  }
  return {};
}

EncodeTiled find_encoder() {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
  return reinterpret_cast<EncodeTiled>(function);
}

// A copy moves bits, so only the width matters.
CUtensorMapDataType driver_type(int element_bits) {
  if (element_bits == 4) return CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B;
  if (element_bits == 8) return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  return element_bits == 16 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
}

CUtensorMapSwizzle driver_swizzle(Swizzle swizzle) {
  switch (swizzle) {
    case Swizzle::bytes32: return CU_TENSOR_MAP_SWIZZLE_32B;
    case Swizzle::bytes64: return CU_TENSOR_MAP_SWIZZLE_64B;
    case Swizzle::bytes128: return CU_TENSOR_MAP_SWIZZLE_128B;
    case Swizzle::bytes128_atom32: return CU_TENSOR_MAP_SWIZZLE_128B_ATOM_32B;
    case Swizzle::none: break;
  }
  return CU_TENSOR_MAP_SWIZZLE_NONE;
}

// Drivers up to CUDA 13.1 set a bit that makes Blackwell fault now and then on strided tensors that
// span less than 128 KiB. Clearing it is the workaround that CUTLASS ships.
void mend_small_tensor(const TensorMapSpec& spec, int element_bits, CUtensorMap& map) {
  static const bool affected = [] {
    int version = 0;
    return cudaDriverGetVersion(&version) == cudaSuccess && version <= 13010;
  }();
  double span = 1;  // A double cannot overflow here, and is exact at the sizes that matter.
  for (int i = 0; i < spec.rank; ++i) {
    span += static_cast<double>(spec.axes[i].extent - 1) * static_cast<double>(spec.axes[i].stride);
  }
  if (affected && span * element_bits / 8 < 128 * 1024) map.opaque[1] &= ~(std::uint64_t{1} << 21);
}

}  // namespace

Status validate(const TensorMapSpec& spec) {
  if (spec.rank < 1 || spec.rank > kMaxTensorRank)
    return broken("rank", spec.rank, "must be from 1 to 5");
  if (spec.data == nullptr || reinterpret_cast<std::uintptr_t>(spec.data) % 16 != 0) {
    return {Status::Code::invalid_argument, "data must be a device address aligned to 16 bytes"};
  }
  const int element_bits = bits_of(spec.type);
  for (int i = 0; i < spec.rank; ++i) {
    if (Status status = validate_axis(i, spec.axes[i], element_bits); !status.ok()) return status;
  }
  if (spec.swizzle != Swizzle::none &&
      spec.axes[0].box * element_bits / 8 > row_bytes(spec.swizzle)) {
    return broken_axis(0, "box", spec.axes[0].box, "must not be wider than the swizzle");
  }
  return {};
}

Status encode(const TensorMapSpec& spec, CUtensorMap& map) {
  if (Status status = validate(spec); !status.ok()) return status;
  static const EncodeTiled encode_tiled = find_encoder();
  if (encode_tiled == nullptr) {
    return {Status::Code::cuda_error,
            "tensor maps need a CUDA driver; without a GPU, use tcgen05-sim"};
  }

  const int element_bits = bits_of(spec.type);
  cuuint64_t extents[kMaxTensorRank];
  cuuint64_t strides[kMaxTensorRank];
  cuuint32_t box[kMaxTensorRank];
  constexpr cuuint32_t kSteps[kMaxTensorRank] = {1, 1, 1, 1, 1};
  for (int i = 0; i < spec.rank; ++i) {
    extents[i] = spec.axes[i].extent;
    strides[i] = spec.axes[i].stride * element_bits / 8;
    box[i] = spec.axes[i].box;
  }
  const CUresult result = encode_tiled(
      &map, driver_type(element_bits), spec.rank, const_cast<void*>(spec.data), extents,
      strides + 1, box, kSteps, CU_TENSOR_MAP_INTERLEAVE_NONE, driver_swizzle(spec.swizzle),
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  if (result != CUDA_SUCCESS) {
    return {Status::Code::cuda_error,
            "cuTensorMapEncodeTiled failed with error " + std::to_string(result)};
  }
  mend_small_tensor(spec, element_bits, map);
  return {};
}

}  // namespace tcgen05
