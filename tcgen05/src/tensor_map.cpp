#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include <tcgen05/store_map.hpp>

namespace tcgen05 {
namespace {

Status invalid(const std::string& rule) { return {Status::Code::invalid_argument, rule}; }

Status broken(const std::string& what, std::int64_t value, const char* rule) {
  return invalid(what + " is " + std::to_string(value) + " but " + rule);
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

// NVIDIA's manual omits this rule. The driver of an H200 refuses a box above an SM's shared memory.
Status validate_box_size(const TensorMapSpec& spec) {
  std::int64_t bits = spec.padded ? 8 : bits_of(spec.type);
  for (int i = 0; i < spec.rank; ++i) bits *= spec.axes[i].box;
  if (bits / 8 <= 228 * 1024) return {};
  return broken("the box's size", bits / 8, "must be at most 233472 bytes (228 KiB)");
}

Status validate_padded(const TensorMapSpec& spec) {
  const int element_bits = bits_of(spec.type);
  if (element_bits >= 8) return invalid("only types of 4 or 6 bits can be padded");
  if (reinterpret_cast<std::uintptr_t>(spec.data) % 32 != 0)
    return invalid("data must be aligned to 32 bytes for a padded type");
  if (spec.axes[0].extent % 128 != 0)
    return broken_axis(0, "extent", spec.axes[0].extent, "must be a multiple of 128 if padded");
  if (spec.axes[0].box != 128)
    return broken_axis(0, "box", spec.axes[0].box, "must be 128 if padded");
  for (int i = 1; i < spec.rank; ++i) {
    if (spec.axes[i].stride * element_bits % 256 != 0)
      return broken_axis(i, "stride", spec.axes[i].stride,
                         "must span a multiple of 32 bytes if padded");
  }
  if (spec.swizzle != Swizzle::none && row_bytes(spec.swizzle) != 128)
    return invalid("a padded type needs no swizzle or one of 128 bytes");
  return {};
}

// The runtime finds the driver's functions, so that programs need no link to libcuda.
template <class Function>
Function* find_in_driver(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  return reinterpret_cast<Function*>(function);
}

#define TCGEN05_DRIVER(name) find_in_driver<decltype(name)>(#name)

// The driver encodes only in a current context, and a new thread has none. This borrows the primary
// context of the GPU that holds `data`. cudaSetDevice would do too, but it changes the thread's GPU
// for good, and switching back would create a context on GPU 0.
CUresult in_context_of(const void* data, const auto& action) {
  int ordinal = 0;
  CUdevice device = 0;
  CUcontext context = nullptr;
  CUresult result = TCGEN05_DRIVER(cuPointerGetAttribute)(
      &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, reinterpret_cast<CUdeviceptr>(data));
  if (result == CUDA_SUCCESS) result = TCGEN05_DRIVER(cuDeviceGet)(&device, ordinal);
  if (result == CUDA_SUCCESS) result = TCGEN05_DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
  if (result != CUDA_SUCCESS) return result;
  result = TCGEN05_DRIVER(cuCtxPushCurrent)(context);
  if (result == CUDA_SUCCESS) {
    result = action();
    TCGEN05_DRIVER(cuCtxPopCurrent)(&context);
  }
  TCGEN05_DRIVER(cuDevicePrimaryCtxRelease)(device);
  return result;
}

// tf32 counts as fp32, since the driver's own tf32 rounds what it loads.
CUtensorMapDataType driver_type(const TensorMapSpec& spec) {
  switch (spec.type) {
    case Type::fp32:
    case Type::tf32: return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
    case Type::s32: return CU_TENSOR_MAP_DATA_TYPE_INT32;
    case Type::fp16: return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    case Type::bf16: return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    case Type::e2m3:
    case Type::e3m2: return CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B;
    case Type::e2m1:
      return spec.padded ? CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B
                         : CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN8B;
    default: return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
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
void fix_small_tensor(const TensorMapSpec& spec, int element_bits, CUtensorMap& map) {
  double span = 1;  // A double cannot overflow here, and is exact at the sizes that matter.
  for (int i = 0; i < spec.rank; ++i) {
    span += static_cast<double>(spec.axes[i].extent - 1) * static_cast<double>(spec.axes[i].stride);
  }
  if (span * element_bits / 8 >= 128 * 1024) return;
  if (int version = 0; cudaDriverGetVersion(&version) == cudaSuccess && version <= 13010)
    map.opaque[1] &= ~(std::uint64_t{1} << 21);
}

// The driver's encoders differ only in the arguments that describe the box.
Status encode_with(auto* encoder, const char* name, const TensorMapSpec& spec, CUtensorMap& map,
                   const auto&... box) {
  if (encoder == nullptr) {
    return {Status::Code::cuda_error,
            "tensor maps need a CUDA driver; without a GPU, use tcgen05-sim"};
  }
  const int element_bits = bits_of(spec.type);
  cuuint64_t extents[kMaxTensorRank];
  cuuint64_t strides[kMaxTensorRank];
  for (int i = 0; i < spec.rank; ++i) {
    extents[i] = spec.axes[i].extent;
    strides[i] = spec.axes[i].stride * element_bits / 8;
  }
  const auto call_driver = [&] {
    return encoder(&map, driver_type(spec), spec.rank, const_cast<void*>(spec.data), extents,
                   strides + 1, box..., CU_TENSOR_MAP_INTERLEAVE_NONE, driver_swizzle(spec.swizzle),
                   CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult result = call_driver();
  if (result == CUDA_ERROR_INVALID_CONTEXT) result = in_context_of(spec.data, call_driver);
  if (result != CUDA_SUCCESS)
    return {Status::Code::cuda_error,
            std::string(name) + " failed with error " + std::to_string(result)};
  fix_small_tensor(spec, element_bits, map);
  return {};
}

}  // namespace

Status validate(const TensorMapSpec& spec) {
  if (spec.rank < 1 || spec.rank > kMaxTensorRank)
    return broken("rank", spec.rank, "must be from 1 to 5");
  if (spec.data == nullptr || reinterpret_cast<std::uintptr_t>(spec.data) % 16 != 0) {
    return invalid("data must be a device address aligned to 16 bytes");
  }
  const int element_bits = bits_of(spec.type);
  for (int i = 0; i < spec.rank; ++i) {
    if (Status status = validate_axis(i, spec.axes[i], element_bits); !status.ok()) return status;
  }
  if (Status status = validate_box_size(spec); !status.ok()) return status;
  if (spec.padded) return validate_padded(spec);
  if (element_bits == 6) return invalid("a 6-bit type must be padded");
  if (element_bits == 4 && spec.axes[0].extent % 2 != 0)
    return broken_axis(0, "extent", spec.axes[0].extent, "must be even for a 4-bit type");
  if (spec.swizzle != Swizzle::none &&
      spec.axes[0].box * element_bits / 8 > row_bytes(spec.swizzle)) {
    return broken_axis(0, "box", spec.axes[0].box, "must not be wider than the swizzle");
  }
  return {};
}

Status encode(const TensorMapSpec& spec, CUtensorMap& map) {
  if (Status status = validate(spec); !status.ok()) return status;
  static auto* const encode_tiled = TCGEN05_DRIVER(cuTensorMapEncodeTiled);
  cuuint32_t box[kMaxTensorRank];
  for (int i = 0; i < spec.rank; ++i) box[i] = spec.axes[i].box;
  constexpr cuuint32_t kSteps[kMaxTensorRank] = {1, 1, 1, 1, 1};
  return encode_with(encode_tiled, "cuTensorMapEncodeTiled", spec, map, box, kSteps);
}

Status validate_im2col(const Im2colSpec& spec) {
  const TensorMapSpec& tensor = spec.tensor;
  if (tensor.rank < 3) return broken("rank", tensor.rank, "must be from 3 to 5 for im2col");
  if (Status status = validate(tensor); !status.ok()) return status;
  if (spec.pixels < 1 || spec.pixels > 1024)
    return broken("pixels", spec.pixels, "must be from 1 to 1024");
  for (int i = 1; i < tensor.rank; ++i) {
    if (tensor.axes[i].box != 1)
      return broken_axis(i, "box", tensor.axes[i].box, "must be left at 1 for im2col");
  }
  const int limit = 1 << (16 / (tensor.rank - 2) - 1);
  for (int i = 0; i < tensor.rank - 2; ++i) {
    const auto [lower, upper, step] = spec.windows[i];
    const std::string name = "windows[" + std::to_string(i) + "]";
    if (std::min(lower, upper) < -limit || std::max(lower, upper) >= limit) {
      return invalid(name + " must have corners from " + std::to_string(-limit) + " to " +
                     std::to_string(limit - 1));
    }
    if (lower >= tensor.axes[i + 1].extent + upper) return invalid(name + " holds no pixel");
    if (step < 1 || step > 8) return broken(name + ".step", step, "must be from 1 to 8");
  }
  return {};
}

Status encode_im2col(const Im2colSpec& spec, CUtensorMap& map) {
  if (Status status = validate_im2col(spec); !status.ok()) return status;
  static auto* const driver = TCGEN05_DRIVER(cuTensorMapEncodeIm2col);
  int lower[kMaxTensorRank - 2];
  int upper[kMaxTensorRank - 2];
  cuuint32_t steps[kMaxTensorRank] = {1, 1, 1, 1, 1};
  for (int i = 0; i < spec.tensor.rank - 2; ++i) {
    lower[i] = spec.windows[i].lower;
    upper[i] = spec.windows[i].upper;
    steps[i + 1] = spec.windows[i].step;
  }
  return encode_with(driver, "cuTensorMapEncodeIm2col", spec.tensor, map, lower, upper,
                     spec.tensor.axes[0].box, spec.pixels, steps);
}

Status encode(const TensorMapSpec& spec, StoreMap& map) {
  if (Status status = validate(spec); !status.ok()) return status;
  if (spec.axes[0].extent * bits_of(spec.type) % 128 != 0) {
    return broken_axis(0, "extent", spec.axes[0].extent,
                       "must span a multiple of 16 bytes, or a store would overrun each row");
  }
  return encode(spec, map.map_);
}

}  // namespace tcgen05
