#include "api/family.hpp"

namespace fmha {
namespace detail {
namespace {

Family sixteen_bits() {
  return {forward_kernels(), [](const Arguments& arguments, const fp8::Descales* /*none*/) {
            return validate_problem(arguments);
          }};
}

}  // namespace

Status forward_with(const KernelRow* row, const Arguments& arguments, CUstream_st* stream) {
  return sixteen_bits().forward(row, arguments, stream);
}

}  // namespace detail

Status supports(const Arguments& arguments, std::optional<int> compute_capability) {
  return detail::sixteen_bits().supports(arguments, compute_capability);
}

std::size_t workspace_bytes(const Arguments& arguments) {
  return detail::sixteen_bits().workspace_bytes(arguments);
}

Status forward(const Arguments& arguments, CUstream_st* stream) {
  return detail::forward_with(nullptr, arguments, stream);
}

}  // namespace fmha
