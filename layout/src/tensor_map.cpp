#include <layout/smem.hpp>

namespace layout {

tcgen05::TensorMapSpec tensor_map(const SmemLayout& tile, const void* data,
                                  std::initializer_list<Axis> axes) {
  detail::require(axes.size() >= 2 && axes.size() <= tcgen05::kMaxTensorRank,
                  "a tile's tensor has 2 to 5 axes");
  tcgen05::TensorMapSpec spec{.data = data, .type = tile.type, .swizzle = tile.swizzle};
  for (const Axis& axis : axes)
    spec.axes[spec.rank++] = {.extent = axis.extent, .stride = axis.stride};
  spec.axes[0].box = tile.panel_width();
  spec.axes[1].box = tile.lines();
  return spec;
}

}  // namespace layout
