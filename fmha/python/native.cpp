// tcgen05._native. It takes addresses, extents and strides, so it needs no framework's headers.

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include <fmha/fmha.hpp>

namespace fmha {
namespace {

namespace nb = nanobind;
using nb::literals::operator""_a;
using std::int64_t;

using Address = std::uintptr_t;
using Tensor = std::tuple<Address, Type, std::array<int64_t, 4>, std::array<int64_t, 3>>;
using Table = std::tuple<Address, int64_t, int64_t>;

template <class T>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

Output view(const Tensor& tensor) {
  const auto& [address, type, shape, strides] = tensor;
  return {.data = pointer<void>(address),
          .type = type,
          .shape = {.batch = shape[0], .seq = shape[1], .heads = shape[2], .dim = shape[3]},
          .strides = {.batch = strides[0], .seq = strides[1], .heads = strides[2]}};
}

void raise_unless_ok(const Status& status) {
  if (status.code() == Status::Code::cuda_error) throw std::runtime_error(status.message());
  if (!status.ok()) throw std::invalid_argument(status.message());
}

void attend(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& out, Address lse,
            int64_t count, Address query_offsets, Address key_offsets, Address key_lengths,
            const Table& pages, Address faults, Mask mask, std::optional<int64_t> left,
            std::optional<int64_t> right, std::optional<float> scale, std::optional<float> softcap,
            Address sinks, std::optional<int> splits, bool batch_invariant,
            const nb::callable& allocate, Address stream) {
  const auto& [entries, columns, stride] = pages;
  Arguments arguments{.q = view(q),
                      .k = view(k),
                      .v = view(v),
                      .out = view(out),
                      .lse = pointer<float>(lse),
                      .sequences = {.count = count,
                                    .query_offsets = pointer<std::int32_t>(query_offsets),
                                    .key_offsets = pointer<std::int32_t>(key_offsets),
                                    .key_lengths = pointer<std::int32_t>(key_lengths),
                                    .pages = {.data = pointer<std::int32_t>(entries),
                                              .columns = columns,
                                              .stride = stride},
                                    .faults = pointer<std::uint32_t>(faults)},
                      .mask = mask,
                      .window = {.left = left, .right = right},
                      .scale = scale,
                      .softcap = softcap,
                      .sinks = pointer<float>(sinks),
                      .splits = splits,
                      .batch_invariant = batch_invariant};
  nb::object workspace;
  if (const std::size_t bytes = workspace_bytes(arguments); bytes != 0) {
    workspace = allocate(bytes);
    arguments.workspace = {.data = pointer<void>(nb::cast<Address>(workspace.attr("data_ptr")())),
                           .bytes = bytes};
  }
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(forward(arguments, pointer<CUstream_st>(stream)));
}

void merge_parts(const std::vector<std::pair<Tensor, Address>>& given, const Tensor& out,
                 Address lse, Address stream) {
  std::vector<Part> parts;
  parts.reserve(given.size());
  for (const auto& [part, part_lse] : given)
    parts.push_back({.out = view(part), .lse = pointer<float>(part_lse)});
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(merge(parts, view(out), pointer<float>(lse), pointer<CUstream_st>(stream)));
}

void define(nb::module_& module) {
  nb::enum_<Type>(module, "Type")
      .value("bf16", Type::bf16)
      .value("fp16", Type::fp16)
      .value("fp32", Type::fp32);
  nb::enum_<Mask>(module, "Mask")
      .value("none", Mask::none)
      .value("causal", Mask::causal)
      .value("causal_top_left", Mask::causal_top_left);
  module.def("forward", attend, nb::kw_only(), "q"_a, "k"_a, "v"_a, "out"_a, "lse"_a, "count"_a,
             "query_offsets"_a, "key_offsets"_a, "key_lengths"_a, "pages"_a, "faults"_a, "mask"_a,
             "left"_a.none(), "right"_a.none(), "scale"_a.none(), "softcap"_a.none(), "sinks"_a,
             "splits"_a.none(), "batch_invariant"_a, "allocate"_a, "stream"_a);
  module.def("merge", merge_parts, "parts"_a, "out"_a, "lse"_a, "stream"_a);
}

}  // namespace
}  // namespace fmha

NB_MODULE(_native, module) { fmha::define(module); }  // NOLINT: the names are the macro's
