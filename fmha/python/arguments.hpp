#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include "tensor_reader.hpp"

// What the forward, backward and FP8 calls share. _native.pyi describes the tuples.
namespace fmha::python {

using Options =
    std::tuple<int, std::optional<float>, std::optional<std::int64_t>, std::optional<std::int64_t>,
               std::optional<float>, nb::object, std::optional<int>, bool, nb::object, nb::object>;

inline Sequences read_sequences(const TensorReader& reader, const nb::tuple& given,
                                std::int64_t batch) {
  const bool is_packed = !given[0].is_none();
  const std::int64_t count =
      is_packed ? std::max<std::int64_t>(reader.read("query_offsets", given[0], 1).shape[0] - 1, 0)
                : batch;
  return {.count = is_packed ? count : 0,
          .query_offsets = reader.array<std::int32_t>("query_offsets", given[0], {count + 1}),
          .key_offsets = reader.array<std::int32_t>("key_offsets", given[1], {count + 1}),
          .key_lengths = reader.array<std::int32_t>("key_lengths", given[2], {count}),
          .pages = read_pages(reader, given[3], count),
          .faults = reinterpret_cast<std::uint32_t*>(
              reader.array<std::int32_t>("faults", given[4], {1}))};
}

inline Masks read_masks(const TensorReader& reader, const nb::tuple& given) {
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

/// `arguments` comes with q, k, v and out.
inline Arguments with_options(Arguments arguments, const TensorReader& reader, nb::handle lse,
                              const Options& options) {
  const auto& [mask, scale, left, right, softcap, sinks, splits, batch_invariant, sequences,
               masks] = options;
  const Shape& shape = arguments.q.shape;
  arguments.mask = static_cast<Mask>(mask);
  arguments.window = {.left = left, .right = right};
  arguments.scale = scale;
  arguments.softcap = softcap;
  arguments.splits = splits;
  arguments.batch_invariant = batch_invariant;
  arguments.lse = reader.array<float>("lse", lse, {shape.batch, shape.heads, shape.seq});
  arguments.sinks = reader.array<float>("sinks", sinks, {shape.heads});
  if (!sequences.is_none())
    arguments.sequences = read_sequences(reader, nb::cast<nb::tuple>(sequences), shape.batch);
  if (!masks.is_none()) arguments.masks = read_masks(reader, nb::cast<nb::tuple>(masks));
  return arguments;
}

/// Makes `call(stream)` on PyTorch's current stream, without the GIL.
void enqueue(const TensorReader& reader, const auto& call) {
  CUstream_st* stream = reader.current_stream();
  const nb::gil_scoped_release unlocked;
  raise_unless_ok(call(stream));
}

/// The same with a workspace. That may be freed at once, since PyTorch reuses it only later on the
/// same stream.
void enqueue(const TensorReader& reader, Arguments& arguments, std::size_t bytes,
             const auto& call) {
  nb::object workspace;
  if (bytes != 0) {
    workspace = reader.allocate(bytes);
    arguments.workspace = {.data = address_of(workspace), .bytes = bytes};
  }
  enqueue(reader, call);
}

}  // namespace fmha::python
