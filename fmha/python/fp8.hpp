#pragma once

#include <nanobind/nanobind.h>

namespace fmha::python {

inline void define_fp8(nanobind::module_& /*module*/) {}

}  // namespace fmha::python
