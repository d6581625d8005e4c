// The Layout class and its operations.

#include "bindings.hpp"
#include "pictures.hpp"

namespace layout::python {
namespace {

bool is_sequence(nb::handle object) {
  return nb::isinstance<nb::tuple>(object) || nb::isinstance<nb::list>(object);
}

// As in the CuTe DSL, a tuple stands for its modes, and an integer n for n:1.
Layout nested(nb::handle modes) {
  detail::Builder whole;
  for (const nb::handle mode : modes) whole.add(layout_of(mode));
  return whole.nested();
}

Tiler tiler_of(nb::handle modes) {
  detail::require(is_sequence(modes) && nb::len(modes) > 0,
                  "a tiler is a tuple of layouts or extents");
  return {nested(modes)};
}

// Adds the modes that have None to `kept`, and returns the offset of the others.
int64_t fix_modes(const Layout& layout, nb::handle coordinate, detail::Builder& kept,
                  int depth = 0) {
  if (coordinate.is_none()) return kept.add(layout), 0;
  if (!is_sequence(coordinate)) {
    int64_t index = 0;
    if (!nb::try_cast(coordinate, index))
      throw nb::type_error("a coordinate holds integers, tuples or None");
    return layout(index);
  }
  detail::require(std::cmp_equal(nb::len(coordinate), layout.rank()) && depth < kMaxLeaves,
                  "a coordinate needs one index for each mode");
  int64_t offset = 0;
  for (int i = 0; i < layout.rank(); ++i)
    offset += fix_modes(layout[i], coordinate[i], kept, depth + 1);
  return offset;
}

Layout sliced(const Layout& layout, nb::handle coordinate) {
  detail::Builder kept;
  const int64_t start = fix_modes(layout.plain(), coordinate, kept);
  Layout result = kept.nested();
  result.origin = start;
  return detail::framed_like(layout, result);
}

nb::object whole(const nb::args& coordinate) {
  return coordinate.size() == 1 ? nb::borrow(coordinate[0]) : nb::borrow(coordinate);
}

int64_t offset_at(const Layout& layout, nb::handle coordinate) {
  const Layout element = sliced(layout, coordinate);
  detail::require(element.size() == 1, "a coordinate with None has no offset: use slice");
  return element(0);
}

nb::object to_numpy(const Layout& layout) {
  std::vector<int64_t> shape(layout.rank());
  for (int i = 0; i < layout.rank(); ++i) shape[i] = layout[i].size();
  return array_of(shape, {}, [&](int64_t index, auto values) { values[0] = layout(index); });
}

void bind_layout(nb::module_& module) {
  const auto text = [](const Layout& layout) { return to_string(layout); };
  nb::class_<Layout>(module, "Layout", "A function from coordinates to offsets. parse() makes one.")
      .def_prop_ro("size", &Layout::size, "The number of indices.")
      .def_prop_ro("cosize", &Layout::cosize, "One more than the largest offset.")
      .def_prop_ro("rank", &Layout::rank, "The number of top-level modes.")
      .def_ro("origin", &Layout::origin, "Where a slice begins in its parent.")
      .def("plain", &Layout::plain, "The shape and strides, with no origin or swizzle.")
      .def(
          "__call__",
          [](const Layout& self, const nb::args& at) { return offset_at(self, whole(at)); },
          "The offset of an index, or of a coordinate.")
      .def("__getitem__",
           [](const Layout& self, int mode) {
             if (mode < -self.rank() || mode >= self.rank())
               throw nb::index_error("there is no such mode");
             return self[mode < 0 ? mode + self.rank() : mode];
           })
      .def(
          "__eq__", [](const Layout& a, const Layout& b) { return a == b; }, nb::is_operator())
      .def("__hash__", [=](const Layout& self) { return nb::hash(nb::cast(text(self))); })
      .def("__getstate__", text)
      .def("__setstate__",
           [](Layout* self, const std::string& state) { new (self) Layout(parse(state)); })
      .def("__repr__", text)
      .def("to_numpy", to_numpy, "Every offset, with an axis for each mode.")
      .def("_repr_svg_", cli::draw_offsets);

  module.def(
      "parse",
      [](nb::handle text_or_object, const std::vector<int>& shape) {
        return tensor_of(text_or_object, shape).layout;
      },
      "text"_a, "shape"_a = std::vector<int>{},
      "Reads a layout or an expression. `shape` is for a Triton encoding.");
  module.def("strided", strided, "extent"_a, "stride"_a, "The layout extent:stride.");
  module.def(
      "nest", [](const nb::args& modes) { return nested(modes); }, "The layout of these modes.");
  module.def(
      "by_mode", [](const nb::args& modes) { return nb::borrow<nb::tuple>(modes); },
      "A tiler, which works mode by mode. Any tuple is one.");
}

void bind_partitions(nb::module_& module) {
  module.def(
      "tile_to_shape",
      [](nb::handle block, const std::vector<int64_t>& shape, const std::vector<int>& order) {
        return detail::tile_to_shape(layout_of(block), shape.data(), static_cast<int>(shape.size()),
                                     order.data(), static_cast<int>(order.size()));
      },
      "block"_a, "shape"_a, "order"_a = std::vector<int>{},
      "Repeats a block until it has a shape.");
  module.def(
      "local_tile",
      [](nb::handle layout, nb::handle tiler, const nb::args& coordinate) {
        const Layout tiles = detail::divide_evenly(layout_of(layout), tiler_of(tiler));
        return detail::mode_at(tiles, 0, offset_at(tiles[1], whole(coordinate)));
      },
      "The tile at a coordinate among the tiles.");
  module.def(
      "local_partition",
      [](nb::handle layout, nb::handle threads, int64_t thread) {
        return local_partition(layout_of(layout), layout_of(threads), thread);
      },
      "layout"_a, "threads"_a, "thread"_a,
      "One thread's elements, one from each repeat of `threads`.");
  nb::class_<ThreadValueLayout>(module, "ThreadValueLayout", "CuTe's TV layout, with its tile.")
      .def_prop_ro("tile", [](const ThreadValueLayout& self) { return self.tile.modes; })
      .def_ro("indices", &ThreadValueLayout::indices, "(thread, value) to an index of the tile.");
  module.def(
      "thread_value_layout",
      [](nb::handle threads, nb::handle values) {
        return thread_value_layout(layout_of(threads), layout_of(values));
      },
      "threads"_a, "values"_a, "Gives each thread a block of neighbouring elements.");
  module.def(
      "partition",
      [](nb::handle layout, const ThreadValueLayout& shares) {
        return partition(layout_of(layout), shares);
      },
      "layout"_a, "shares"_a, "(thread, value, tile) to the layout's offsets.");
}

template <class Second>
using Binary = Layout (*)(const Layout&, const Second&);

}  // namespace

void bind_algebra(nb::module_& module) {
  bind_layout(module);
  const auto unary = [&](const char* name, Layout (*operation)(const Layout&), const char* law) {
    module.def(
        name, [=](nb::handle layout) { return operation(layout_of(layout)); }, "layout"_a, law);
  };
  unary("coalesce", coalesce, "The same function, with the fewest leaves.");
  unary("right_inverse", right_inverse, "R, such that layout(R(i)) = i.");
  unary("left_inverse", left_inverse, "R, such that R(layout(i)) = i.");

  const auto binary = [&](const char* name, Binary<Layout> on_layout, Binary<Tiler> by_modes,
                          const char* law) {
    module.def(
        name,
        [=](nb::handle a, nb::handle b) {
          return by_modes != nullptr && is_sequence(b) ? by_modes(layout_of(a), tiler_of(b))
                                                       : on_layout(layout_of(a), layout_of(b));
        },
        "a"_a, "b"_a, law);
  };
  binary("composition", composition, composition, "R, such that R(i) = a(b(i)).");
  binary("logical_divide", logical_divide, logical_divide,
         "(an element of the tile b, which tile).");
  binary("zipped_divide", zipped_divide, zipped_divide, "((tile 0, tile 1), (rest 0, rest 1)).");
  binary("tiled_divide", tiled_divide, tiled_divide, "((tile 0, tile 1), rest 0, rest 1).");
  binary("flat_divide", flat_divide, flat_divide, "(tile 0, tile 1, rest 0, rest 1).");
  binary("logical_product", logical_product, logical_product,
         "(an element of the block a, which block).");
  binary("zipped_product", zipped_product, zipped_product, "Grouped like zipped_divide().");
  binary("tiled_product", tiled_product, tiled_product, "Grouped like tiled_divide().");
  binary("flat_product", flat_product, flat_product, "Ungrouped like flat_divide().");
  binary("blocked_product", blocked_product, nullptr, "Copies of a, side by side.");
  binary("raked_product", raked_product, nullptr, "Copies of a, interleaved.");

  module.def(
      "complement",
      [](nb::handle layout, std::optional<int64_t> extent) {
        return extent ? complement(layout_of(layout), *extent) : complement(layout_of(layout));
      },
      "layout"_a, "extent"_a = nb::none(),
      "Where copies of the layout must start, to fill its gaps.");
  module.def(
      "slice",
      [](nb::handle layout, const nb::args& at) { return sliced(layout_of(layout), whole(at)); },
      "Fixes the modes that get an index, and keeps those that get None.");
  module.def(
      "recast",
      [](nb::handle layout, int from, int to) { return recast(layout_of(layout), from, to); },
      "layout"_a, "from_bits"_a, "to_bits"_a, "The same bits, with elements of another width.");
  module.def(
      "index_of",
      [](nb::handle layout, int64_t offset) {
        const int64_t index = index_of(layout_of(layout), offset);
        return index < 0 ? std::nullopt : std::optional(index);
      },
      "layout"_a, "offset"_a, "The index that has an offset, or None.");
  bind_partitions(module);
}

}  // namespace layout::python
