#include "portable/append.cuh"

#include "portable/append.hpp"

namespace fmha::detail {
namespace {

struct SameType {
  template <class Element>
  [[nodiscard]] TCGEN05_DEVICE auto for_row(bool /*is_key*/, TensorRow /*row*/) const {
    return appending::Unchanged<Element>{};
  }
};

}  // namespace

Status launch_append(const Append& arguments, const DeviceInfo& device, CUstream_st* stream) {
  return appending::launch(arguments, SameType{}, device, stream);
}

}  // namespace fmha::detail
