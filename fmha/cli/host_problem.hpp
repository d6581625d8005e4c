#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <fmha/fmha.hpp>

namespace fmha::host {

/// A dense array of (batch, seq, heads, dim).
struct Tensor {
  Shape shape{};
  std::vector<float> values{};

  [[nodiscard]] const float* row(std::int64_t batch, std::int64_t token, std::int64_t head) const {
    return values.data() + ((batch * shape.seq + token) * shape.heads + head) * shape.dim;
  }
};

/// One of the arrays of fmha::Masks, dense as a Tensor is. An axis of extent 1 broadcasts.
struct MaskValues {
  Type type = Type::fp32;
  Shape shape{};
  std::vector<double> values{};  // None if the array is not given.

  [[nodiscard]] const double* row(std::int64_t batch, std::int64_t token, std::int64_t head) const {
    const auto at = [](std::int64_t index, std::int64_t extent) { return extent == 1 ? 0 : index; };
    return values.data() +
           ((at(batch, shape.batch) * shape.seq + at(token, shape.seq)) * shape.heads +
            at(head, shape.heads)) *
               shape.dim;
  }
};

/// An attention problem in host memory.
struct Problem {
  Type type = Type::bf16;
  Tensor q{};  // These three hold only values that `type` can represent.
  Tensor k{};
  Tensor v{};
  std::vector<float> sinks{};
  Arguments options{};  // Its tensors and pointers are unset.
  MaskValues key_ranges{};
  MaskValues bias{};
  std::vector<std::int32_t> slots{};  // Each query's list, counting through all of k's batch.
  bool v_is_k = false;
  // For fmha::fp8: the types in which a device has those tensors, if not `type`.
  std::optional<Type> q_codes{};
  std::optional<Type> kv_codes{};

  [[nodiscard]] Shape out_shape() const {
    return {.batch = q.shape.batch, .seq = q.shape.seq, .heads = q.shape.heads, .dim = v.shape.dim};
  }
};

template <class Real>
struct Results {
  std::vector<Real> out;  // (batch, seq, heads, dim)
  std::vector<Real> lse;  // (batch, heads, seq)
};

constexpr std::int64_t element_count(const Shape& shape) {
  return shape.batch * shape.seq * shape.heads * shape.dim;
}

/// For the floats of 16 and 8 bits. The latter saturate.
std::uint16_t to_bits(float value, Type type);
float from_bits(std::uint16_t bits, Type type);

/// Normally distributed values, rounded to `type`.
Tensor random_tensor(const Shape& shape, Type type, unsigned seed);

}  // namespace fmha::host
