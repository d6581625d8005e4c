#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include <fmha/fp8.hpp>

#include "arguments.hpp"

// The part of tcgen05._native that calls fmha::fp8.
namespace fmha::python {

/// As torch(), for the types that only FP8 has.
inline const auto& code_types() {
  static const std::array<std::pair<nb::handle, Type>, 3> types{
      {{Torch::member("torch", "float8_e4m3fn"), Type::e4m3},
       {Torch::member("torch", "float8_e5m2"), Type::e5m2},
       {Torch::member("torch", "float4_e2m1fn_x2"), Type::e2m1}}};
  return types;
}

/// One of the tuples that _native.pyi calls _Codes.
struct Codes {
  Codes(const TensorReader& reader, const std::string& name, const nb::tuple& given) {
    auto [data, type, shape, strides] = reader.read(name.c_str(), given[0], 4);
    const nb::object dtype = given[0].attr(torch().dtype);
    for (const auto& [known, known_type] : code_types()) {
      if (dtype.is(known)) type = known_type;
    }
    if (!type) TensorReader::refuse("{} is {}, which no FP8 kernel reads", name.c_str(), dtype);
    const int per_element = type == Type::e2m1 ? 2 : 1;
    values = {.data = data,
              .type = *type,
              .shape = {.batch = shape[0],
                        .seq = shape[1],
                        .heads = shape[2],
                        .dim = shape[3] * per_element},
              .strides = {.batch = strides[0] * per_element,
                          .seq = strides[1] * per_element,
                          .heads = strides[2] * per_element}};
    if (!given[1].is_none()) descales = reader.floats((name + ".descale").c_str(), given[1], false);
    if (given[2].is_none()) return;

    blocks = type == Type::e2m1 ? fp8::Blocks::nvfp4 : fp8::Blocks::mxfp8;
    const Array scales = reader.read((name + ".block_scales").c_str(), given[2], 1);
    const std::size_t bytes = fp8::block_scale_bytes(values.shape, blocks);
    if (scales.type != Type::u8 || static_cast<std::size_t>(scales.shape[0]) != bytes)
      TensorReader::refuse("{}.block_scales must be {} of torch.uint8", name.c_str(), bytes);
    block_scales = scales.data;
  }

  Output values{};
  Output descales{};
  fp8::Blocks blocks = fp8::Blocks::none;
  void* block_scales = nullptr;
};

inline void attend_fp8(const nb::tuple& q, const nb::tuple& k, const nb::tuple& v, nb::handle out,
                       nb::handle lse, const Options& options) {
  const TensorReader reader("q", q[0]);
  const Codes queries(reader, "q", q);
  const Codes keys(reader, "k", k);
  const Codes values(reader, "v", v);
  if (keys.blocks != queries.blocks || values.blocks != fp8::Blocks::none)
    throw std::invalid_argument("q and k must have the same kind of block scales, and v none");
  Arguments arguments = with_options({.q = queries.values,
                                      .k = keys.values,
                                      .v = values.values,
                                      .out = reader.floats("out", out, false)},
                                     reader, lse, options);
  const fp8::Descales descales{.q = queries.descales,
                               .k = keys.descales,
                               .v = values.descales,
                               .blocks = queries.blocks,
                               .q_blocks = queries.block_scales,
                               .k_blocks = keys.block_scales};
  enqueue(reader, arguments, fp8::workspace_bytes(arguments, descales),
          [&](CUstream_st* stream) { return fp8::forward(arguments, descales, stream); });
}

inline void quantize(nb::handle x, const nb::tuple& given, bool calibrates) {
  const TensorReader reader("x", x);
  const Input source = reader.floats("x", x, false);
  const Codes codes(reader, "codes", given);
  enqueue(reader, [&](CUstream_st* stream) {
    return fp8::quantize({.x = source,
                          .codes = codes.values,
                          .descales = codes.descales,
                          .calibrates = calibrates,
                          .blocks = codes.blocks,
                          .block_scales = codes.block_scales},
                         stream);
  });
}

inline void append_fp8(nb::handle k, nb::handle v, const nb::tuple& k_cache,
                       const nb::tuple& v_cache, nb::handle lengths, nb::handle new_lengths,
                       nb::handle table) {
  const TensorReader reader("k", k);
  const Codes keys(reader, "k_cache", k_cache);
  const Codes values(reader, "v_cache", v_cache);
  Append arguments{.k = reader.floats("k", k, false),
                   .v = reader.floats("v", v, false),
                   .k_cache = keys.values,
                   .v_cache = values.values};
  const std::int64_t count = arguments.k.shape.batch;
  arguments.key_lengths = reader.array<std::int32_t>("key_lengths", lengths, {count});
  arguments.new_key_lengths = reader.array<std::int32_t>("new lengths", new_lengths, {count});
  arguments.pages = read_pages(reader, table, count);
  enqueue(reader, [&](CUstream_st* stream) {
    return fp8::append(arguments, {.k = keys.descales, .v = values.descales}, stream);
  });
}

inline void define_fp8(nb::module_& module) {
  using nb::literals::operator""_a;
  code_types();
  module.def("attend_fp8", attend_fp8, "q"_a, "k"_a, "v"_a, "out"_a, "lse"_a, "options"_a);
  module.def("quantize", quantize, "x"_a, "codes"_a, "calibrates"_a);
  module.def("append_fp8", append_fp8, "k"_a, "v"_a, "k_cache"_a, "v_cache"_a, "key_lengths"_a,
             "new_key_lengths"_a, "page_table"_a.none());
}

}  // namespace fmha::python
