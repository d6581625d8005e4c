// tcgen05._native. It reads tensors through their Python attributes, so it needs no framework's
// headers.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include <fmha/backward.hpp>
#include <fmha/cache.hpp>
#include <fmha/fmha.hpp>

#include "fp8.hpp"
#include "latent.hpp"
#include "tensor_reader.hpp"

namespace fmha::python {
namespace {

using nb::literals::operator""_a;
using std::int64_t;

// The tuples are those of _native.pyi.
Sequences read_sequences(const TensorReader& reader, const nb::tuple& given, int64_t batch) {
  const bool is_packed = !given[0].is_none();
  const int64_t count =
      is_packed ? std::max<int64_t>(reader.read("query_offsets", given[0], 1).shape[0] - 1, 0)
                : batch;
  return {.count = is_packed ? count : 0,
          .query_offsets = reader.array<std::int32_t>("query_offsets", given[0], {count + 1}),
          .key_offsets = reader.array<std::int32_t>("key_offsets", given[1], {count + 1}),
          .key_lengths = reader.array<std::int32_t>("key_lengths", given[2], {count}),
          .pages = read_pages(reader, given[3], count),
          .faults = reinterpret_cast<std::uint32_t*>(
              reader.array<std::int32_t>("faults", given[4], {1}))};
}

Masks read_masks(const TensorReader& reader, const nb::tuple& given) {
  const auto view = [&](const char* name, int index) {
    return given[index].is_none() ? Input{} : reader.view(name, given[index], true);
  };
  return {.key_ranges = view("key_ranges", 0),
          .bias = view("bias", 1),
          .blocks = {.states = view("block_mask", 2),
                     .queries = nb::cast<int>(given[3]),
                     .keys = nb::cast<int>(given[4])},
          .tree = view("tree", 5),
          .alibi_slopes = view("alibi_slopes", 6)};
}

Dropout read_dropout(const TensorReader& reader, nb::handle given) {
  if (given.is_none() || given[1].is_none()) return {};
  // Two int32, since that is a type which the reader knows.
  const void* seed = reader.array<std::int32_t>("seed", given[1], {2});
  return {.probability = nb::cast<float>(given[0]),
          .seed = static_cast<const std::uint64_t*>(seed)};
}

void read_arrays(const TensorReader& reader, nb::handle lse, nb::handle sinks, nb::handle sequences,
                 nb::handle masks, Arguments& arguments) {
  const Shape& shape = arguments.q.shape;
  arguments.lse = reader.array<float>("lse", lse, {shape.batch, shape.heads, shape.seq});
  arguments.sinks = reader.array<float>("sinks", sinks, {shape.heads});
  if (!sequences.is_none())
    arguments.sequences = read_sequences(reader, nb::cast<nb::tuple>(sequences), shape.batch);
  if (!masks.is_none()) arguments.masks = read_masks(reader, nb::cast<nb::tuple>(masks));
}

// The workspace may be freed at once: PyTorch reuses it only later on the same stream.
void enqueue(const TensorReader& reader, Arguments& arguments, std::size_t bytes,
             const auto& call) {
  nb::object workspace;
  if (bytes != 0) {
    workspace = reader.allocate(bytes);
    arguments.workspace = {.data = address_of(workspace), .bytes = bytes};
  }
  CUstream_st* stream = reader.current_stream();
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(call(stream));
}

void attend(nb::handle q, nb::handle k, nb::handle v, nb::handle out, bool heads_first, int mask,
            std::optional<float> scale, nb::handle lse, std::optional<int64_t> left,
            std::optional<int64_t> right, std::optional<float> softcap, nb::handle sinks,
            std::optional<int> splits, bool batch_invariant, nb::handle sequences, nb::handle masks,
            nb::handle dropout) {
  const TensorReader reader("q", q);
  Arguments arguments{.q = reader.floats("q", q, heads_first),
                      .k = reader.floats("k", k, heads_first),
                      .v = reader.floats("v", v, heads_first),
                      .out = reader.floats("out", out, heads_first),
                      .mask = static_cast<Mask>(mask),
                      .window = {.left = left, .right = right},
                      .scale = scale,
                      .softcap = softcap,
                      .splits = splits,
                      .batch_invariant = batch_invariant};
  read_arrays(reader, lse, sinks, sequences, masks, arguments);
  if (const Dropout dropped = read_dropout(reader, dropout); dropped.seed != nullptr) {
    enqueue(reader, arguments, dropout_workspace_bytes(arguments),
            [&](CUstream_st* stream) { return forward_with_dropout(arguments, dropped, stream); });
  } else {
    enqueue(reader, arguments, workspace_bytes(arguments),
            [&](CUstream_st* stream) { return forward(arguments, stream); });
  }
}

void differentiate(nb::handle q, nb::handle k, nb::handle v, nb::handle out, nb::handle lse,
                   int mask, std::optional<float> scale, std::optional<int64_t> left,
                   std::optional<int64_t> right, std::optional<float> softcap, nb::handle sinks,
                   bool batch_invariant, nb::handle sequences, nb::handle masks, nb::handle dropout,
                   const nb::tuple& given) {
  const TensorReader reader("q", q);
  Arguments arguments{.q = reader.floats("q", q, false),
                      .k = reader.floats("k", k, false),
                      .v = reader.floats("v", v, false),
                      .out = reader.floats("out", out, false),
                      .mask = static_cast<Mask>(mask),
                      .window = {.left = left, .right = right},
                      .scale = scale,
                      .softcap = softcap,
                      .batch_invariant = batch_invariant};
  read_arrays(reader, lse, sinks, sequences, masks, arguments);
  const Shape& shape = arguments.q.shape;
  const Gradients gradients{
      .dout = reader.floats("dout", given[0], false),
      .dlse = reader.array<float>("dlse", given[1], {shape.batch, shape.heads, shape.seq}),
      .dq = reader.floats("dq", given[2], false),
      .dk = reader.floats("dk", given[3], false),
      .dv = reader.floats("dv", given[4], false),
      .dsinks = reader.array<float>("dsinks", given[5], {shape.heads}),
      .dbias = given[6].is_none() ? Output{} : reader.floats("dbias", given[6], true),
      .dropout = read_dropout(reader, dropout),
      .are_keys_partial = nb::cast<bool>(given[7])};
  enqueue(reader, arguments, backward_workspace_bytes(arguments, gradients),
          [&](CUstream_st* stream) { return backward(arguments, gradients, stream); });
}

void merge_parts(const std::vector<std::pair<nb::handle, nb::handle>>& given, nb::handle out,
                 nb::handle lse) {
  const TensorReader reader("parts[0].out", given.at(0).first);
  std::vector<Part> parts;
  parts.reserve(given.size());
  for (const auto& [part, part_lse] : given) {
    const std::string name = "parts[" + std::to_string(parts.size()) + "].";
    const Input view = reader.floats((name + "out").c_str(), part, false);
    parts.push_back(
        {.out = view,
         .lse = reader.array<float>((name + "lse").c_str(), part_lse,
                                    {view.shape.batch, view.shape.heads, view.shape.seq})});
    if (!nb::cast<bool>(part_lse.attr("is_contiguous")()))
      throw std::invalid_argument(name + "lse must be contiguous");
  }
  const Output result = reader.floats("out", out, false);
  auto* result_lse = static_cast<float*>(address_of(lse));
  CUstream_st* stream = reader.current_stream();
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(merge(parts, result, result_lse, stream));
}

void append_to_cache(nb::handle k, nb::handle v, nb::handle k_cache, nb::handle v_cache,
                     nb::handle lengths, nb::handle new_lengths, nb::handle table,
                     nb::handle rotary) {
  const TensorReader reader("k", k);
  Append arguments{.k = reader.floats("k", k, false),
                   .v = reader.floats("v", v, false),
                   .k_cache = reader.floats("k_cache", k_cache, false),
                   .v_cache = reader.floats("v_cache", v_cache, false)};
  const int64_t count = arguments.k.shape.batch;
  arguments.key_lengths = reader.array<std::int32_t>("cache_seqlens", lengths, {count});
  arguments.new_key_lengths = reader.array<std::int32_t>("new lengths", new_lengths, {count});
  arguments.pages = read_pages(reader, table, count);
  if (!rotary.is_none()) {
    const auto given = nb::cast<nb::tuple>(rotary);
    arguments.rotary = {.cos = reader.floats("rotary_cos", given[0], false),
                        .sin = reader.floats("rotary_sin", given[1], false),
                        .interleaved = nb::cast<bool>(given[2])};
    arguments.q = reader.floats("q", given[3], false);
    arguments.rotated_q = reader.floats("rotated q", given[4], false);
    arguments.queries_advance = nb::cast<bool>(given[5]);
  }
  CUstream_st* stream = reader.current_stream();
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(append(arguments, stream));
}

void define(nb::module_& module) {
  torch();
  const auto none = nb::none();
  module.def("forward", attend, "q"_a, "k"_a, "v"_a, "out"_a, "heads_first"_a, "mask"_a,
             "scale"_a.none(), "lse"_a = none, "left"_a = none, "right"_a = none,
             "softcap"_a = none, "sinks"_a = none, "splits"_a = none, "batch_invariant"_a = false,
             "sequences"_a = none, "masks"_a = none, "dropout"_a = none);
  module.def("backward", differentiate, "q"_a, "k"_a, "v"_a, "out"_a, "lse"_a, "mask"_a,
             "scale"_a.none(), "left"_a.none(), "right"_a.none(), "softcap"_a.none(),
             "sinks"_a.none(), "batch_invariant"_a, "sequences"_a.none(), "masks"_a.none(),
             "dropout"_a.none(), "gradients"_a);
  module.def("merge", merge_parts, "parts"_a, "out"_a, "lse"_a);
  module.def("append", append_to_cache, "k"_a, "v"_a, "k_cache"_a, "v_cache"_a, "key_lengths"_a,
             "new_key_lengths"_a, "page_table"_a.none(), "rotary"_a.none());
  define_latent(module);
  define_fp8(module);
}

}  // namespace
}  // namespace fmha::python

NB_MODULE(_native, module) { fmha::python::define(module); }  // NOLINT: the names are the macro's
