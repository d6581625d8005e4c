#pragma once

#include <fmha/fmha.hpp>

namespace fmha::detail {

/// Names the first argument that breaks a rule. It needs no device.
Status validate(const Arguments& arguments);

inline bool is_empty(const Shape& shape) {
  return shape.batch == 0 || shape.seq == 0 || shape.heads == 0;
}

}  // namespace fmha::detail
