// The maps that say where elements live, in tensor memory, shared memory and registers.

#include <fmt/core.h>

#include "bindings.hpp"
#include "pictures.hpp"
#include "views.hpp"

namespace layout::python {
namespace {

const std::vector<std::string> kPlaceFields{"cta", "lane", "column", "bit"};

void write(const TmemPosition& place, std::span<int64_t> values) {
  values[0] = place.cta, values[1] = place.lane, values[2] = place.column, values[3] = place.bit;
}

// Fragments and scales answer these alike. `first` gives the fragment of the first copy.
template <class Map>
void bind_places(nb::class_<Map>& map, Fragment (*first)(const Map&)) {
  map.def(
         "element_at",
         [](const Map& self, int lane, int column, int bit, int cta) {
           return record_of(
               self.element_at({.cta = cta, .lane = lane, .column = column, .bit = bit}));
         },
         "lane"_a, "column"_a, "bit"_a = 0, "cta"_a = 0, "The element that begins there, or None.")
      .def("__repr__", [=](const Map& self) { return to_string(first(self)); })
      .def("_repr_svg_", [=](const Map& self) {
        return cli::draw_cells(to_string(first(self)), first(self),
                               [&](const TmemPosition& at) { return self.element_at(at); });
      });
}

void bind_fragments(nb::module_& module) {
  nb::class_<Fragment> fragment(module, "Fragment", "A matrix in tensor memory.");
  bind_places<Fragment>(fragment, [](const Fragment& self) { return self; });
  fragment.def_prop_ro("m", &Fragment::m)
      .def_prop_ro("n", &Fragment::n)
      .def_prop_ro("type", [](const Fragment& self) { return std::string(name_of(self.type)); })
      .def_ro("first_column", &Fragment::first_column)
      .def_ro("column_count", &Fragment::column_count)
      .def_prop_ro("end_column", &Fragment::end_column)
      .def_ro("bits", &Fragment::bits, "(row, column) to bits from its beginning.")
      .def_ro("copies", &Fragment::copies, "2 if a second copy lies 64 lanes further.")
      .def(
          "__call__",
          [](const Fragment& self, int row, int column) { return record_of(self(row, column)); },
          "row"_a, "column"_a, "The place of an element.")
      .def(
          "__eq__", [](const Fragment& a, const Fragment& b) { return a == b; }, nb::is_operator())
      .def(
          "to_numpy",
          [](const Fragment& self) {
            return array_of({self.m(), self.n()}, kPlaceFields, [&](int64_t index, auto values) {
              write(self.position_of(self.bits(index)), values);
            });
          },
          "The cta, lane, column and bit of each element, as a record array.");

  const auto placed = [&]<class Spec>(const char* name, Fragment (*make)(const Spec&),
                                      const char* usual, const char* what) {
    module.def(
        name,
        [=](int m, int n, nb::handle type, int column, int ctas, int lane, bool ws) {
          return make({.m = m,
                       .n = n,
                       .type = type_of(type),
                       .column = column,
                       .cta_group = group_of(ctas),
                       .lane = lane,
                       .weight_stationary = ws});
        },
        "m"_a, "n"_a, "type"_a = usual, nb::kw_only(), "column"_a = 0, "cta_group"_a = 1,
        "lane"_a = 0, "weight_stationary"_a = false, what);
  };
  placed("c_fragment", c_fragment, "fp32", "An accumulator, as an MMA writes it.");
  placed("a_fragment", a_fragment, "bf16", "An A operand, as a TS MMA reads it.");
  placed("p_fragment", p_fragment, "bf16", "Attention's P, as softmax writes it.");
  module.def(
      "from_cute",
      [](nb::handle tensor, nb::handle type, int64_t start) {
        ParsedTensor view = tensor_of(tensor);
        if (!type.is_none()) view.type = type_of(type), view.element_bits = bits_of(*view.type);
        if (view.offset_bits == 0) view.offset_bits = view.element_bits;
        view.start_bit =
            detail::checked_sum(view.start_bit, detail::checked_product(start, view.element_bits));
        return cli::to_fragment(view);
      },
      "tensor"_a, "type"_a = nb::none(), "start"_a = 0,
      "A TMEM tensor of CuTe or Triton. The DSL prints no address, so give `start`, in elements.");
}

void bind_scales(nb::module_& module) {
  nb::class_<ScaleFragment> scales(module, "ScaleFragment", "Scale factors in tensor memory.");
  bind_places<ScaleFragment>(scales, [](const ScaleFragment& self) { return self.first; });
  scales.def_ro("first", &ScaleFragment::first, "The first copy.")
      .def_ro("copies", &ScaleFragment::copies, "A copy's index to its offset, in bits.")
      .def(
          "__call__",
          [](const ScaleFragment& self, int row, int scale, int copy) {
            return record_of(self(row, scale, copy));
          },
          "row"_a, "scale"_a, "copy"_a = 0, "The place of one copy of a scale.")
      .def(
          "to_numpy",
          [](const ScaleFragment& self) {
            const int64_t count = self.first.bits.size();
            return array_of({self.first.m(), self.first.n(), self.copies.size()}, kPlaceFields,
                            [&](int64_t index, auto values) {
                              write(self.first.position_of(self.first.bits(index % count) +
                                                           self.copies(index / count)),
                                    values);
                            });
          },
          "The place of each (row, scale, copy), as a record array.");
  module.def(
      "scale_fragment",
      [](const std::string& operand, int m, int n, int count, int id, int column, int ctas) {
        return scale_fragment(
            {.operand = static_cast<Operand>(index_among(operand, {"a", "b"}, "operand")),
             .m = m,
             .n = n,
             .scales = count,
             .id = id,
             .column = column,
             .cta_group = group_of(ctas)});
      },
      "operand"_a = "a", nb::kw_only(), "m"_a = 128, "n"_a = 128, "scales"_a = 1, "id"_a = 0,
      "column"_a = 0, "cta_group"_a = 1, "The scales of A or B in one block-scaled MMA.");

  nb::class_<ScaleLayout>(module, "ScaleLayout", "A matrix's scales in global or shared memory.")
      .def_prop_ro("bytes", &ScaleLayout::bytes, "Their size, with the padding.")
      .def(
          "to_numpy",
          [](const ScaleLayout& self) {
            return array_of({self.rows, self.scales()}, {}, [&](int64_t index, auto values) {
              values[0] =
                  self(static_cast<int>(index % self.rows), static_cast<int>(index / self.rows));
            });
          },
          "The byte of each (row, scale). Assigning through it packs the scales.");
  module.def(
      "scale_layout",
      [](const std::string& scaling, int rows, int columns) {
        const int index = index_among(scaling,
                                      {"ue8m0_per32", "ue8m0_per16", "ue4m3_per16", "ue4m3_per32",
                                       "ue5m3_per16", "ue5m3_per32"},
                                      "scaling");
        return scale_layout(static_cast<Scaling>(index + 1), rows, columns);
      },
      "scaling"_a, "rows"_a, "columns"_a, "The order that tcgen05.cp and cuBLAS take.");
}

std::string title_of(const SmemLayout& tile) {
  return fmt::format("{} x {} {} in shared memory, {}", tile.rows, tile.columns, name_of(tile.type),
                     to_string(tile.in_elements()));
}

void bind_smem(nb::module_& module) {
  nb::class_<SmemLayout>(module, "SmemLayout", "An MMA operand in shared memory.")
      .def_ro("rows", &SmemLayout::rows)
      .def_ro("columns", &SmemLayout::columns)
      .def_prop_ro("bytes", &SmemLayout::bytes)
      .def_prop_ro("alignment", &SmemLayout::alignment)
      .def_prop_ro("panels", &SmemLayout::panels, "How many TMA copies fill it.")
      .def_prop_ro("panel_width", &SmemLayout::panel_width, "The width of a TMA box.")
      .def("in_elements", &SmemLayout::in_elements)
      .def("in_bytes", &SmemLayout::in_bytes)
      .def("__call__", &SmemLayout::operator(), "row"_a, "column"_a, "The byte of an element.")
      .def(
          "element_at",
          [](const SmemLayout& self, int byte) { return record_of(self.element_at(byte)); },
          "byte"_a, "The element that holds a byte, or None.")
      .def(
          "descriptor",
          [](const SmemLayout& self, int column) { return self.descriptor(column).bits; },
          "column"_a = 0, "The descriptor for an MMA that begins there, at address 0.")
      .def(
          "to_numpy",
          [](const SmemLayout& self) { return nb::cast(self.in_bytes()).attr("to_numpy")(); },
          "The byte of each element.")
      .def("__repr__", title_of)
      .def("_repr_svg_",
           [](const SmemLayout& self) { return cli::draw_banks(title_of(self), self); });
  module.def(
      "smem_tile",
      [](nb::handle type, int rows, int columns, const std::string& major_name,
         nb::handle swizzle) {
        const auto major = static_cast<Major>(index_among(major_name, {"k", "mn"}, "major"));
        if (swizzle.is_none()) return smem_tile(type_of(type), rows, columns, major);
        const int index = index_among(nb::str(swizzle).c_str(),
                                      {"0", "32", "64", "128", "128_atom32"}, "swizzle");
        return smem_tile(type_of(type), rows, columns, major, static_cast<Swizzle>(index));
      },
      "type"_a, "rows"_a, "columns"_a, "major"_a = "k", "swizzle"_a = nb::none(),
      "A tile for TMA and the MMAs. `swizzle` is in bytes, and by default the widest that fits.");
  module.def(
      "transposed", [](const SmemLayout& tile) { return transposed(tile); }, "tile"_a,
      "The same bytes as the tile's transpose.");
}

std::string words_for(const RegisterFragment& fragment) {
  return fmt::format("{} threads of {} registers", fragment.threads(), fragment.registers());
}

void bind_registers(nb::module_& module) {
  nb::class_<RegisterFragment>(module, "RegisterFragment", "A matrix that is spread over threads.")
      .def_prop_ro("threads", &RegisterFragment::threads)
      .def_prop_ro("registers", &RegisterFragment::registers)
      .def_ro("row", &RegisterFragment::row, "(thread, register) to a row, or to a lane of TMEM.")
      .def_ro("column", &RegisterFragment::column, "(thread, register) to a column.")
      .def(
          "__call__",
          [](const RegisterFragment& self, int thread, int index) {
            return record_of(self(thread, index));
          },
          "thread"_a, "index"_a, "The element that a register holds.")
      .def(
          "holder",
          [](const RegisterFragment& self, int row, int column) {
            const auto [thread, index] = self.holder({.row = row, .column = column});
            return thread < 0 ? nb::none() : record("Holder", thread, index);
          },
          "row"_a, "column"_a, "The thread and register that hold an element, or None.")
      .def(
          "to_numpy",
          [](const RegisterFragment& self) {
            return array_of({self.threads(), self.registers()}, {"row", "column"},
                            [&](int64_t index, auto values) {
                              values[0] = self.row(index), values[1] = self.column(index);
                            });
          },
          "The row and column of each (thread, register), as a record array.")
      .def("__repr__", words_for)
      .def("_repr_svg_", [](const RegisterFragment& self) {
        return cli::draw_holders(words_for(self), self, "row");
      });
  module.def("wgmma_fragment", wgmma_fragment, "n"_a, "The 64 x n accumulator of a wgmma.");
  module.def(
      "transfer_fragment",
      [](const std::string& shape, int repeats, bool packed, std::optional<int> half_split) {
        detail::require(repeats > 0 && repeats <= 128, "the repeat count must be from 1 to 128");
        detail::require(!half_split || shape == "16x32bx2", "half_split belongs to 16x32bx2");
        const int index =
            index_among(shape, {"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}, "shape");
        TransferSpec spec{.shape = static_cast<Shape>(index), .repeats = repeats, .packed = packed};
        spec.half_split = half_split.value_or(spec.half_split);
        return transfer_fragment(spec);
      },
      "shape"_a = "32x32b", "repeats"_a = 1, nb::kw_only(), "packed"_a = false,
      "half_split"_a = nb::none(), "The (lane, column) of each register of a tcgen05.ld or st.");
}

}  // namespace

void bind_maps(nb::module_& module) {
  bind_fragments(module);
  bind_scales(module);
  bind_smem(module);
  bind_registers(module);
}

}  // namespace layout::python
