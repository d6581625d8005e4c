#include "load/tensor_maps.hpp"

#include <utility>

#include <tcgen05/tensor_map.hpp>

namespace fmha::detail {
namespace {

tcgen05::TensorMapSpec spec_of(const layout::SmemLayout& tile, const Input& tensor, int heads,
                               int tokens) {
  // The caller's stride for an axis of extent 1 may be one that the driver refuses.
  const auto axis = [](std::int64_t extent, std::int64_t stride, int box) {
    return tcgen05::TensorAxis{.extent = extent, .stride = extent == 1 ? 0 : stride, .box = box};
  };
  const Shape& shape = tensor.shape;
  const Strides& strides = tensor.strides;
  return {.data = tensor.data,
          .type = tile.type,
          .rank = 4,
          .axes = {{.extent = shape.dim, .stride = 1, .box = tile.panel_width()},
                   axis(shape.seq, strides.seq, tokens),
                   axis(shape.heads, strides.heads, heads),
                   axis(shape.batch, strides.batch, 1)},
          .swizzle = tile.swizzle};
}

}  // namespace

Status encode_map(const layout::SmemLayout& tile, const Input& tensor, int tokens,
                  CUtensorMap_st& map) {
  return tcgen05::encode(spec_of(tile, tensor, 1, tokens), map);
}

Status encode_packed_map(const layout::SmemLayout& tile, const Input& tensor, int heads, int tokens,
                         CUtensorMap_st& map) {
  tcgen05::TensorMapSpec spec = spec_of(tile, tensor, heads, tokens);
  std::swap(spec.axes[1], spec.axes[2]);
  return tcgen05::encode(spec, map);
}

}  // namespace fmha::detail
