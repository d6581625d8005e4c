// tcgen05._native. It reads tensors through their Python attributes, so it needs no framework's
// headers.

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include <fmha/backward.hpp>
#include <fmha/cache.hpp>
#include <fmha/fmha.hpp>

#include "arguments.hpp"
#include "fp8.hpp"
#include "latent.hpp"

namespace fmha::python {
namespace {

using nb::literals::operator""_a;
using std::int64_t;

Dropout read_dropout(const TensorReader& reader, nb::handle given) {
  if (given.is_none() || given[1].is_none()) return {};
  // Two int32, since that is a type which the reader knows.
  const void* seed = reader.array<std::int32_t>("seed", given[1], {2});
  return {.probability = nb::cast<float>(given[0]),
          .seed = static_cast<const std::uint64_t*>(seed)};
}

Arguments read_tensors(const TensorReader& reader, nb::handle q, nb::handle k, nb::handle v,
                       nb::handle out, bool heads_first) {
  return {.q = reader.floats("q", q, heads_first),
          .k = reader.floats("k", k, heads_first),
          .v = reader.floats("v", v, heads_first),
          .out = reader.floats("out", out, heads_first)};
}

void attend(nb::handle q, nb::handle k, nb::handle v, nb::handle out, nb::handle lse,
            const Options& options, nb::handle dropout, bool heads_first) {
  const TensorReader reader("q", q);
  Arguments arguments =
      with_options(read_tensors(reader, q, k, v, out, heads_first), reader, lse, options);
  if (const Dropout dropped = read_dropout(reader, dropout); dropped.seed != nullptr) {
    enqueue(reader, arguments, dropout_workspace_bytes(arguments),
            [&](CUstream_st* stream) { return forward_with_dropout(arguments, dropped, stream); });
  } else {
    enqueue(reader, arguments, workspace_bytes(arguments),
            [&](CUstream_st* stream) { return forward(arguments, stream); });
  }
}

void differentiate(nb::handle q, nb::handle k, nb::handle v, nb::handle out, nb::handle lse,
                   const Options& options, nb::handle dropout, const nb::tuple& given) {
  const TensorReader reader("q", q);
  Arguments arguments =
      with_options(read_tensors(reader, q, k, v, out, false), reader, lse, options);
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
  enqueue(reader, [&](CUstream_st* stream) { return merge(parts, result, result_lse, stream); });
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
  enqueue(reader, [&](CUstream_st* stream) { return append(arguments, stream); });
}

void define(nb::module_& module) {
  torch();
  module.def("forward", attend, "q"_a, "k"_a, "v"_a, "out"_a, "lse"_a.none(), "options"_a,
             "dropout"_a.none(), "heads_first"_a);
  module.def("backward", differentiate, "q"_a, "k"_a, "v"_a, "out"_a, "lse"_a, "options"_a,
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
