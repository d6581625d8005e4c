// What the parts of tcgen05.layout share: how arguments come in, and how whole maps go out.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include <layout/layout.hpp>

namespace layout::python {

namespace nb = nanobind;
using nb::literals::operator""_a;
using std::int64_t;

/// Reads any object by what it prints, which is how the layouts of other packages come in without
/// those being imported. `shape` is for a Triton encoding.
ParsedTensor tensor_of(nb::handle object, const std::vector<int>& shape = {});
Layout layout_of(nb::handle object);
/// From a name such as "bf16", or a type of the CuTe DSL, PyTorch, Triton or NumPy.
Type type_of(nb::handle object);
CtaGroup group_of(int ctas);

/// The value of an enum whose values are called `names`, in order. It names `what` if there is
/// none.
int index_among(const std::string& name, std::initializer_list<const char*> names,
                const char* what);

/// A NumPy array of int64 with a value for each coordinate of `shape`, or a record array with one
/// for each of `fields`. `fill` gets each index, whose first mode is fastest, and writes its
/// values.
nb::object array_of(const std::vector<int64_t>& shape, const std::vector<std::string>& fields,
                    const std::function<void(int64_t index, std::span<int64_t> values)>& fill);

/// A named tuple, of the module's class `name`.
template <class... Values>
nb::object record(const char* name, const Values&... values) {
  return nb::module_::import_("tcgen05.layout").attr(name)(values...);
}
nb::object record_of(const TmemPosition& place);
/// None if there is no element.
nb::object record_of(const Element& element);

void bind_algebra(nb::module_& module);
void bind_maps(nb::module_& module);
void bind_questions(nb::module_& module);

}  // namespace layout::python
