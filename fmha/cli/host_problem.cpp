#include "host_problem.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <random>

namespace fmha::host {

std::uint16_t to_bits(float value, Type type) {
  return type == Type::bf16 ? __nv_bfloat16_raw(__float2bfloat16(value)).x
                            : __half_raw(__float2half(value)).x;
}

float from_bits(std::uint16_t bits, Type type) {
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
