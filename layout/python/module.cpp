// tcgen05.layout. Its functions are those of the C++ library, with keywords for a struct's fields.

#include <fmt/ranges.h>
#include <nanobind/ndarray.h>

#include <algorithm>

#include "arguments.hpp"
#include "bindings.hpp"

namespace layout::python {

ParsedTensor tensor_of(nb::handle object, const std::vector<int>& shape) {
  if (nb::isinstance<Layout>(object)) return {.layout = nb::cast<Layout>(object)};
  if (nb::isinstance<ScaleFragment>(object))
    return parse_tensor(to_string(nb::cast<ScaleFragment>(object).first));
  if (nb::isinstance<SmemLayout>(object)) {
    const auto tile = nb::cast<SmemLayout>(object);
    const int bits = bits_of(tile.type);
    return {.layout = tile.in_elements(),
            .offset_bits = bits,
            .element_bits = bits,
            .type = tile.type,
            .memory = Memory::other};
  }
  return cli::parse_argument(nb::str(object).c_str(), shape);
}

Layout layout_of(nb::handle object) {
  if (nb::isinstance<nb::int_>(object)) return parse(fmt::format("{}:1", nb::str(object).c_str()));
  return tensor_of(object).layout;
}

Type type_of(nb::handle object) {
  std::string name = nb::str(nb::getattr(object, "__name__", object)).c_str();
  name.erase(0, name.rfind('.') + 1);
  try {
    if (const std::optional<Type> type = parse_tensor(name + " 1:1").type) return *type;
  } catch (const SyntaxError&) {  // NOLINT(bugprone-empty-catch): the message below says more.
  }
  throw std::invalid_argument(
      fmt::format("'{}' is no element type of the tensor cores, such as 'bf16'", name));
}

CtaGroup group_of(int ctas) {
  detail::require(ctas == 1 || ctas == 2, "cta_group must be 1 or 2");
  return static_cast<CtaGroup>(ctas);
}

int index_among(const std::string& name, std::initializer_list<const char*> names,
                const char* what) {
  const auto* found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin());
  throw std::invalid_argument(
      fmt::format("{} is '{}' but must be one of {}", what, name, fmt::join(names, ", ")));
}

nb::object array_of(const std::vector<int64_t>& shape, const std::vector<std::string>& fields,
                    const std::function<void(int64_t, std::span<int64_t>)>& fill) {
  int64_t size = 1;
  for (const int64_t extent : shape) size = detail::checked_product(size, extent);
  if (size > 1 << 26) detail::refuse("an array holds at most 2^26 elements, not {}", size);
  const std::size_t width = std::max<std::size_t>(fields.size(), 1);
  const nb::module_ numpy = nb::module_::import_("numpy");
  nb::object array = numpy.attr("empty")(size * width, "int64");
  const std::span values(nb::cast<nb::ndarray<int64_t>>(array).data(), size * width);
  for (int64_t index = 0; index < size; ++index) fill(index, values.subspan(index * width, width));
  if (!fields.empty()) {
    nb::list members;
    for (const std::string& field : fields) members.append(nb::make_tuple(field, "int64"));
    array = array.attr("view")(members, numpy.attr("recarray"));
  }
  return array.attr("reshape")(shape, "order"_a = "F");
}

nb::object record_of(const TmemPosition& place) {
  return record("TmemPosition", place.cta, place.lane, place.column, place.bit);
}

nb::object record_of(const Element& element) {
  return element.exists() ? record("Element", element.row, element.column) : nb::none();
}

}  // namespace layout::python

NB_MODULE(layout, module) {
  using namespace layout::python;
  // Packages such as PyTorch keep a script's values alive at exit, which is no leak of ours.
  nb::set_leak_warnings(false);
  module.doc() =
      "Where each element of a tile lives. An argument that is a layout may also be text, or an "
      "object of the CuTe DSL or Triton. What cannot be done raises ValueError.";
  for (const auto& [name, fields] : {std::pair{"Element", "row column"},
                                     {"TmemPosition", "cta lane column bit"},
                                     {"Holder", "thread index"},
                                     {"Columns", "first count"},
                                     {"BankCost", "passes fewest conflicts"},
                                     {"BitSwizzle", "bits base shift"}}) {
    module.attr(name) = nb::module_::import_("collections")
                            .attr("namedtuple")(name, fields, "module"_a = module.attr("__name__"));
  }
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const layout::cli::UsageError& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
  bind_algebra(module);
  bind_maps(module);
  bind_questions(module);
}
