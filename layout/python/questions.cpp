// The questions. Each answer is true or false as a whole, and prints its reason.

#include <fmt/core.h>
#include <nanobind/stl/array.h>

#include "bindings.hpp"
#include "pictures.hpp"
#include "views.hpp"

namespace layout::python {
namespace {

struct Plan : PlanCheck {
  std::vector<cli::Region> regions;
};

Columns region_of(nb::handle region) {
  if (nb::isinstance<Fragment>(region)) return columns_of(nb::cast<Fragment>(region));
  if (nb::isinstance<ScaleFragment>(region))
    return columns_of(nb::cast<ScaleFragment>(region).first);
  std::pair<int, int> columns;
  if (!nb::try_cast(region, columns))
    throw nb::type_error("a region is a fragment, or (first column, count)");
  return {.first = columns.first, .count = columns.second};
}

Plan plan_of(const nb::kwargs& named) {
  std::vector<cli::Region> regions;
  std::vector<Columns> columns;
  for (const auto [name, region] : named) {
    columns.push_back(region_of(region));
    regions.push_back({.name = nb::cast<std::string>(name), .columns = columns.back()});
  }
  return {check_plan(columns.data(), static_cast<int>(columns.size())), regions};
}

nb::dict overlaps_of(const Plan& plan) {
  nb::dict overlaps;
  for (auto region = plan.regions.begin(); region != plan.regions.end(); ++region) {
    for (auto later = region + 1; later != plan.regions.end(); ++later) {
      if (const auto [first, count] = overlap(region->columns, later->columns); count > 0)
        overlaps[nb::make_tuple(region->name, later->name)] = record("Columns", first, count);
    }
  }
  return overlaps;
}

void bind_tmem_questions(nb::module_& module) {
  using cli::Comparison;
  nb::class_<Comparison>(module, "Agreement", "Whether two views of tensor memory are the same.")
      .def("__bool__", [](const Comparison& self) { return static_cast<bool>(self); })
      .def("__repr__", [](const Comparison& self) { return to_string(self); })
      .def_prop_ro(
          "first", [](const Comparison& self) { return record_of(self.first); },
          "The first element that differs, or None.")
      .def_prop_ro("written", [](const Comparison& self) { return record_of(self.written); })
      .def_prop_ro("read", [](const Comparison& self) { return record_of(self.read); })
      .def_ro("elements_per_cell", &Comparison::elements_per_cell);
  module.def(
      "agree",
      [](nb::handle writer, nb::handle reader, const std::vector<int>& shape) {
        const ParsedTensor written = tensor_of(writer, shape);
        return cli::compare(written, tensor_of(reader, shape));
      },
      "writer"_a, "reader"_a, "shape"_a = std::vector<int>{},
      "Does the reader find each element where the writer put it?");

  nb::class_<Plan>(module, "PlanCheck", "Whether regions fit in tensor memory.")
      .def("__bool__", [](const Plan& self) { return self.fits(); })
      .def_ro("columns", &Plan::columns, "The end of the last region.")
      .def_ro("allocation", &Plan::allocation, "The count to allocate; 0 if the plan does not fit.")
      .def_prop_ro("overlaps", overlaps_of,
                   "For each two regions that share columns, those columns.")
      .def("__repr__",
           [](const Plan& self) {
             return fmt::format("{} columns {} in 512; overlaps: {}", self.columns,
                                self.fits() ? "fit" : "do not fit",
                                nb::repr(overlaps_of(self)).c_str());
           })
      .def("_repr_svg_", [](const Plan& self) { return cli::draw_plan(self.regions, self); });
  module.def("check_plan", plan_of,
             "Each keyword names a region: a fragment, or (first column, count).");

  nb::class_<TileCheck>(module, "TileCheck", "Whether whole MMAs fill a tile.")
      .def("__bool__", [](const TileCheck& self) { return static_cast<bool>(self); })
      .def("__repr__", [](const TileCheck& self) { return to_string(self); });
  module.def(
      "check_tile",
      [](int m, int n, std::array<int, 3> tile, nb::handle type, int ctas, bool sparse, bool ws) {
        return check_tile({.m = m,
                           .n = n,
                           .a = type_of(type),
                           .cta_group = group_of(ctas),
                           .sparse = sparse,
                           .weight_stationary = ws},
                          {.m = tile[0], .n = tile[1], .k = tile[2]});
      },
      "m"_a, "n"_a, "tile"_a, nb::kw_only(), "a"_a = "bf16", "cta_group"_a = 1, "sparse"_a = false,
      "weight_stationary"_a = false,
      "Do whole MMAs of m x n, on operands of type `a`, fill the tile (M, N, K)?");
}

void bind_banks(nb::module_& module) {
  const auto ask = [&](const char* name, nb::object (*answer)(const Layout&, int),
                       const char* what) {
    module.def(
        name,
        [=](nb::handle lanes, std::optional<int> width) {
          const ParsedTensor access = tensor_of(lanes);
          return answer(cli::in_bytes(access), width.value_or(cli::lane_width(access)));
        },
        "access"_a, "width"_a = nb::none(), what);
  };
  ask(
      "bank_cost",
      [](const Layout& access, int width) {
        const BankCost cost = bank_cost(access, width);
        return record("BankCost", cost.passes, cost.fewest, cost.conflicts());
      },
      "The passes of a warp's access. Its offsets are bytes, or elements if it has a type.");
  ask(
      "best_swizzle",
      [](const Layout& access, int width) {
        const auto [bits, base, shift] = best_swizzle(access, width);
        return record("BitSwizzle", bits, base, shift);
      },
      "The swizzle, on bytes, that leaves the access the fewest conflicts.");
}

std::string describe_word(std::uint64_t word, const std::string& kind_name, int ctas, bool ws) {
  if (word > UINT32_MAX) return describe(tcgen05::SmemDescriptor{word});
  for (const tcgen05::Kind kind : tcgen05::kKinds) {
    if (kind_name != name_of(kind)) continue;
    return describe(
        tcgen05::decode(static_cast<std::uint32_t>(word),
                        {.kind = kind, .cta_group = group_of(ctas), .weight_stationary = ws}));
  }
  throw std::invalid_argument(fmt::format("'{}' is no kind of MMA, such as 'f16'", kind_name));
}

}  // namespace

void bind_questions(nb::module_& module) {
  bind_tmem_questions(module);
  bind_banks(module);
  module.def(
      "describe", describe_word, "word"_a, nb::kw_only(), "kind"_a = "f16", "cta_group"_a = 1,
      "weight_stationary"_a = false,
      "A shared-memory or instruction descriptor in words. The keywords are the MMA's qualifiers.");
}

}  // namespace layout::python
