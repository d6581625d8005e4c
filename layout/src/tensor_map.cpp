#include <cstdint>
#include <span>

#include <layout/smem.hpp>

namespace layout {

tcgen05::TensorMapSpec tensor_map(const SmemLayout& tile, const void* data,
                                  std::initializer_list<Axis> axes) {
  detail::require(axes.size() >= 2 && axes.size() <= tcgen05::kMaxTensorRank,
                  "a tile's tensor has 2 to 5 axes");
  const Axis& first = *axes.begin();
  detail::require(first.box == 0 || first.box == tile.panel_width(),
                  "the first axis's box must be the tile's panel width, or be left out");
  tcgen05::TensorMapSpec spec{.data = data, .type = tile.type, .rank = 1, .swizzle = tile.swizzle};
  spec.axes[0] = {.extent = first.extent, .stride = first.stride, .box = tile.panel_width()};

  bool has_boxes = false;
  std::int64_t lines = 1;
  for (const Axis& axis : std::span(axes).subspan(1)) {
    const int box = axis.box == 0 ? 1 : axis.box;
    has_boxes = has_boxes || axis.box != 0;
    lines *= box;
    detail::require(lines > 0 && lines <= tile.lines(),
                    "the boxes must be positive, and hold no more lines than the tile has");
    // Frameworks give an axis of length 1 any stride, even one that the driver refuses.
    spec.axes[spec.rank++] = {
        .extent = axis.extent, .stride = axis.extent == 1 ? 0 : axis.stride, .box = box};
  }
  if (!has_boxes) spec.axes[1].box = tile.lines();
  return spec;
}

}  // namespace layout
