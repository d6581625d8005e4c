#include "common/tensor_maps.hpp"

namespace fmha::detail {

Status encode_map(const layout::SmemLayout& tile, const Input& tensor, CUtensorMap_st& map) {
  // The caller's stride for an axis of extent 1 may be one that the driver refuses.
  const auto axis = [](std::int64_t extent, std::int64_t stride) {
    return layout::Axis{.extent = extent, .stride = extent == 1 ? 0 : stride};
  };
  const Shape& shape = tensor.shape;
  const Strides& strides = tensor.strides;
  return tcgen05::encode(layout::tensor_map(tile, tensor.data,
                                            {{.extent = shape.dim, .stride = 1},
                                             axis(shape.seq, strides.seq),
                                             axis(shape.heads, strides.heads),
                                             axis(shape.batch, strides.batch)}),
                         map);
}

}  // namespace fmha::detail
