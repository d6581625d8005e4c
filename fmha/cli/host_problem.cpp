#include "host_problem.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <random>

namespace fmha::host {

std::uint16_t to_bits(float value, Type type) {
  if (type == Type::e4m3) return __nv_fp8_e4m3(value).__x;
  if (type == Type::e5m2) return __nv_fp8_e5m2(value).__x;
  return type == Type::bf16 ? __nv_bfloat16_raw(__float2bfloat16(value)).x
                            : __half_raw(__float2half(value)).x;
}

float from_bits(std::uint16_t bits, Type type) {
  if (type == Type::e4m3 || type == Type::e5m2)
    return __half2float(__nv_cvt_fp8_to_halfraw(bits, type == Type::e4m3 ? __NV_E4M3 : __NV_E5M2));
  return type == Type::bf16 ? __bfloat162float(__nv_bfloat16_raw{bits})
                            : __half2float(__half_raw{bits});
}

Tensor random_tensor(const Shape& shape, Type type, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  Tensor tensor{.shape = shape, .values = std::vector<float>(element_count(shape))};
  for (float& value : tensor.values) value = from_bits(to_bits(normal(engine), type), type);
  return tensor;
}

}  // namespace fmha::host
