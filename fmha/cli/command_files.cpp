#include "command_files.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "listed_keys.hpp"
#include "sim/io/overwrite.hpp"
#include "tensor_file.hpp"

namespace fmha::host {
namespace {

namespace fs = std::filesystem;
using std::int64_t;

constexpr std::string_view kQueryNames[] = {"q", "query", "queries", "query_states"};
constexpr std::string_view kKeyNames[] = {"k", "key", "keys", "key_states"};
constexpr std::string_view kValueNames[] = {"v", "value", "values", "value_states"};
constexpr std::string_view kSinkNames[] = {"sink", "sinks"};
constexpr std::string_view kBiasNames[] = {"bias", "attn_bias", "attn_mask", "attention_mask"};
constexpr std::string_view kRangeNames[] = {"key_ranges", "ranges"};
constexpr std::string_view kIndexNames[] = {"indices", "topk_indices"};
constexpr std::string_view kDoutNames[] = {"do", "dout", "grad_out", "grad_output"};
constexpr std::string_view kOutputNames[] = {"o", "out", "output", "attn_output"};

// Between (batch, seq, heads, dim) and (batch, heads, seq, dim).
Array swap_middle_axes(const Array& from) {
  const int64_t outer = from.shape[1];
  const int64_t inner = from.shape[2];
  const int64_t dim = from.shape[3];
  Array to{.shape = {from.shape[0], inner, outer, dim}, .values = from.values};
  for (int64_t row = 0; dim != 0 && row < std::ssize(from.values) / dim; ++row) {
    const int64_t batch = row / inner / outer;
    const int64_t moved = (batch * inner + row % inner) * outer + row / inner % outer;
    std::copy_n(&from.values[row * dim], dim, &to.values[moved * dim]);
  }
  return to;
}

Tensor to_tensor(Array array, const std::string& name, bool heads_first) {
  auto& extents = array.shape;
  if (extents.size() == 2)
    return {.shape = {.seq = extents[0], .dim = extents[1]}, .values = std::move(array.values)};
  if (extents.size() == 3) extents.insert(extents.begin(), 1);
  if (extents.size() != 4) {
    throw std::runtime_error(fmt::format(
        "{0} has the shape ({1}) but must be (batch, {2}, dim), ({2}, dim) or (seq, dim)", name,
        fmt::join(extents, ", "), heads_first ? "heads, seq" : "seq, heads"));
  }
  if (heads_first) array = swap_middle_axes(array);
  return {.shape = {.batch = extents[0], .seq = extents[1], .heads = extents[2], .dim = extents[3]},
          .values = std::move(array.values)};
}

Tensor to_input(Array array, const std::string& name, const Command& command) {
  if (command.format) return to_tensor(std::move(array), name, command.heads_first);
  for (float& value : array.values) {
    const float rounded = from_bits(to_bits(value, command.type), command.type);
    if (std::isinf(rounded) && !std::isinf(value)) {
      throw std::runtime_error(fmt::format("{} holds {}, which is too large for {}", name, value,
                                           name_of(command.type)));
    }
    value = rounded;
  }
  return to_tensor(std::move(array), name, command.heads_first);
}

// Puts axes of extent 1 in front, as NumPy does, and checks that each is 1 or that of `full`.
std::vector<int64_t> broadcast_extents(const std::vector<int64_t>& given,
                                       const std::vector<int64_t>& full, const std::string& name,
                                       const char* axes) {
  std::vector<int64_t> extents = given;
  while (extents.size() < full.size()) extents.insert(extents.begin(), 1);
  if (!std::ranges::equal(extents, full, [](int64_t a, int64_t b) { return a == 1 || a == b; })) {
    throw std::runtime_error(
        fmt::format("{} has the shape ({}) but must broadcast to ({}), which is ({})", name,
                    fmt::join(given, ", "), axes, fmt::join(full, ", ")));
  }
  return extents;
}

MaskValues read_bias(const std::string& name, const Shape& q, int64_t keys) {
  Array array = read_array(Source::parse(name), kBiasNames);
  array.shape = broadcast_extents(array.shape, {q.batch, q.heads, q.seq, keys}, name,
                                  "batch, heads, queries, keys");
  const int64_t repeats = array.shape[3] == keys ? 1 : keys;
  const Tensor tensor = to_tensor(std::move(array), name, true);
  MaskValues bias{.type = Type::fp32, .shape = tensor.shape};
  bias.shape.dim = keys;
  for (const float value : tensor.values) bias.values.insert(bias.values.end(), repeats, value);
  return bias;
}

MaskValues read_key_ranges(const std::string& name, const Shape& q, int64_t keys) {
  const IntegerArray array = read_integers(Source::parse(name), kRangeNames);
  const std::vector<int64_t> extents =
      broadcast_extents(array.shape, {q.batch, q.seq, 2}, name, "batch, queries, 2");
  if (extents[2] != 2)
    throw std::runtime_error(fmt::format("{} must have a last axis of 2: begin and end", name));
  MaskValues ranges{.type = Type::s32, .shape = {.batch = extents[0], .seq = extents[1], .dim = 2}};
  for (const int64_t key : array.values)
    ranges.values.push_back(static_cast<double>(std::clamp<int64_t>(key, 0, keys)));
  return ranges;
}

Status check_shapes(const Problem& problem, const std::optional<Format>& format, bool swaps_axes) {
  const auto view = [&](Shape shape) {
    if (swaps_axes) std::swap(shape.seq, shape.heads);
    return Output{.type = problem.type, .shape = shape, .strides = bshd_strides(shape)};
  };
  constexpr int kBlackwell = 100;  // The architecture whose kernels take every option.
  Arguments arguments = problem.options;
  arguments.q = view(problem.q.shape);
  arguments.k = view(problem.k.shape);
  arguments.v = view(problem.v.shape);
  arguments.out = view(problem.out_shape());
  arguments.out.type = Type::fp32;
  if (!format) return supports(arguments, kBlackwell);
  arguments.q.type = format->q;
  arguments.k.type = format->k;
  arguments.v.type = format->v;
  return fp8::supports(arguments, {.blocks = format->blocks}, kBlackwell);
}

void require_supported(const Problem& problem, const Command& command) {
  const Status status = check_shapes(problem, command.format, false);
  if (status.ok()) return;
  const char* hint = command.heads_first ? "; the shapes would fit without --heads-first"
                                         : "; the shapes would fit with --heads-first";
  throw std::runtime_error(status.message() +
                           (check_shapes(problem, command.format, true).ok() ? hint : ""));
}

void require_writable(const std::string& output, const Command& command) {
  if (output.empty()) return;
  const auto refuse = [&](const std::string& cause) {
    throw std::runtime_error(fmt::format("cannot write {}: {}", output, cause));
  };
  const fs::path target =
      fs::exists(output) ? fs::path(output) : sim::destination_of(output).parent_path();
  if (fs::is_directory(output)) refuse("it is a folder");
  if (access(target.c_str(), W_OK) != 0) refuse(std::strerror(errno));
  for (const std::string& input : {command.q, command.k, command.v, command.sinks, command.bias,
                                   command.key_ranges, command.indices, command.dout}) {
    if (sim::is_same_file(output, Source::parse(input).path)) refuse("it is also an input");
  }
}

Array read_like_output(const std::string& name, std::span<const std::string_view> names,
                       const std::vector<int64_t>& extents) {
  Array array = read_array(Source::parse(name), names);
  if (array.shape != extents) {
    throw std::runtime_error(fmt::format("{} has the shape ({}) but the output's is ({})", name,
                                         fmt::join(array.shape, ", "), fmt::join(extents, ", ")));
  }
  return array;
}

}  // namespace

CommandFiles::CommandFiles(const Command& command)
    : command_(command), problem_{.type = command.type, .options = command.options} {
  for (const std::string& output : command.outputs()) require_writable(output, command);

  const auto read_input = [&](int index, const std::string& name, const auto& names) {
    Array array = read_array(Source::parse(name), names);
    input_extents_[index] = array.shape;
    return to_input(std::move(array), name, command);
  };
  problem_.q = read_input(0, command.q, kQueryNames);
  problem_.k = read_input(1, command.k, kKeyNames);
  problem_.v_is_k = command.v.empty();
  problem_.v = problem_.v_is_k ? values_in(problem_.k) : read_input(2, command.v, kValueNames);
  out_extents_ = input_extents_[0];
  out_extents_.back() = problem_.v.shape.dim;
  if (!is_latent(problem_)) require_supported(problem_, command);

  if (!command.dout.empty()) {
    check(supports_gradients(problem_));
    dout_ =
        to_input(read_like_output(command.dout, kDoutNames, out_extents_), command.dout, command);
  }

  const int64_t keys = problem_.k.shape.seq;
  if (!command.bias.empty()) problem_.bias = read_bias(command.bias, problem_.q.shape, keys);
  if (!command.key_ranges.empty())
    problem_.key_ranges = read_key_ranges(command.key_ranges, problem_.q.shape, keys);
  if (!command.indices.empty())
    list_keys(problem_, read_integers(Source::parse(command.indices), kIndexNames),
              command.indices);
  if (command.sinks.empty()) return;
  problem_.sinks = read_array(Source::parse(command.sinks), kSinkNames).values;
  if (std::ssize(problem_.sinks) != problem_.q.shape.heads) {
    throw std::runtime_error(fmt::format("{} has {} values but q has {} heads", command.sinks,
                                         problem_.sinks.size(), problem_.q.shape.heads));
  }
}

Results<float> CommandFiles::read_judged() const {
  Array out = read_like_output(command_.judge, kOutputNames, out_extents_);
  return {.out = to_tensor(std::move(out), command_.judge, command_.heads_first).values, .lse = {}};
}

void CommandFiles::write(const Results<float>& results,
                         const GradientValues<float>& gradients) const {
  std::vector<npy::File> files;
  const auto add = [&](const std::string& path, const Shape& shape,
                       const std::vector<float>& values, const std::vector<int64_t>& extents) {
    if (path.empty()) return;
    Array array{.shape = {shape.batch, shape.seq, shape.heads, shape.dim}, .values = values};
    if (command_.heads_first) array = swap_middle_axes(array);
    array.shape = extents;
    files.push_back(npy_file(path, array));
  };
  add(command_.out, problem_.out_shape(), results.out, out_extents_);
  const Shape shapes[] = {problem_.q.shape, problem_.k.shape, problem_.v.shape};
  for (std::size_t i = 0; i < gradients.size(); ++i)
    add(command_.gradients[i], shapes[i], gradients[i], input_extents_[i]);
  const auto [batch, seq, heads, dim] = problem_.out_shape();
  if (!command_.lse.empty())
    files.push_back(npy_file(command_.lse, {.shape = {batch, heads, seq}, .values = results.lse}));
  npy::write(files);
}

}  // namespace fmha::host
