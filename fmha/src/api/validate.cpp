#include "api/validate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cuda/cmath>

#include "problem/masks.hpp"
#include "problem/rules.hpp"

namespace fmha::detail {
namespace {

constexpr std::int64_t kMaxDim = 512;

void check_extents(Rules& rules, const Tensor& tensor) {
  check_counts(rules, tensor);
  const std::int64_t dim = tensor.shape.dim;
  rules.serve_only(dim > 0 && dim <= kMaxDim && dim % 8 == 0, tensor.name, ".dim is ", dim,
                   " but must be a multiple of 8 from 8 to 512");
}

bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }
constexpr const char* kTakesFp8 = "; fmha::fp8 takes FP8";

void check_types(Rules& rules, const Tensor& q, const Tensor& k, const Tensor& v,
                 const Tensor& out) {
  rules.serve_only(q.type == Type::bf16 || q.type == Type::fp16, "q.type is ", name_of(q.type),
                   " but must be bf16 or fp16", is_fp8(q.type) ? kTakesFp8 : "");
  for (const Tensor& other : {k, v}) {
    rules.require(other.type == q.type, other.name, ".type is ", name_of(other.type),
                  " but q.type is ", name_of(q.type), is_fp8(other.type) ? kTakesFp8 : "");
  }
  rules.require(out.type == q.type || out.type == Type::fp32, "out.type is ", name_of(out.type),
                " but must be fp32 or q.type, which is ", name_of(q.type));
}

void check_options(Rules& rules, const Arguments& arguments) {
  const float scale = arguments.scale.value_or(1);
  const float softcap = arguments.softcap.value_or(1);
  const std::int64_t left = arguments.window.left.value_or(0);
  const std::int64_t right = arguments.window.right.value_or(0);
  rules.require(std::isfinite(scale), "scale is ", scale, " but must be finite");
  rules.require(std::isnormal(softcap) && softcap > 0, "softcap is ", softcap,
                " but must be positive and finite");
  rules.require(left >= 0, "window.left is ", left,
                " but must not be negative; leave it empty for no limit");
  rules.require(right >= 0, "window.right is ", right,
                " but must not be negative; leave it empty for no limit");
  rules.require(arguments.mask <= Mask::causal_top_left, "mask is no value of fmha::Mask");
  rules.require(arguments.p_storage <= PStorage::smem, "p_storage is no value of fmha::PStorage");
  check_aligned(rules, "lse", arguments.lse);
  check_aligned(rules, "sinks", arguments.sinks);
  rules.require(!arguments.unnormalized || arguments.out.type != Type::fp16,
                "out.type is fp16, which an unnormalized sum can overflow; make it fp32");
  const int splits = arguments.splits.value_or(1);
  rules.require(splits >= 1 && splits <= kMaxSplits, "splits is ", splits,
                " but must be from 1 to ", kMaxSplits,
                "; leave it empty to let the library choose");
  rules.require(splits == 1 || !arguments.batch_invariant, "splits is ", splits,
                " but batch_invariant allows only 1");
  rules.serve_only(arguments.p_storage != PStorage::smem ||
                       (is_uniform(arguments.sequences) && splits == 1 &&
                        std::max(arguments.q.shape.dim, arguments.v.shape.dim) <= 256),
                   "p_storage is smem, which serves no sequences, no splits and no dim above 256");
  rules.serve_only(arguments.p_storage != PStorage::smem || !has_masks(arguments.masks),
                   "p_storage is smem, which serves none of the arrays in masks");
}

void check_pages(Rules& rules, const Sequences& sequences, const Tensor& k) {
  const auto [table, columns, stride] = sequences.pages;
  if (table == nullptr)
    return rules.require(columns == 0 && stride == 0,
                         "sequences.pages has columns or a stride, but its data is null");
  rules.require(sequences.key_lengths != nullptr, "sequences.pages needs sequences.key_lengths");
  rules.require(sequences.key_offsets == nullptr,
                "sequences has both pages and key_offsets, but keys are either paged or packed");
  check_page_table(rules, "sequences.pages", sequences.pages);
  rules.serve_only(k.shape.seq > 0, "k.seq, the tokens of a page, is ", k.shape.seq,
                   " but must be positive");
}

void check_sequences(Rules& rules, const Sequences& sequences, const Tensor& q, const Tensor& k) {
  const bool is_packed = sequences.query_offsets != nullptr;
  const std::int64_t count = is_packed ? sequences.count : q.shape.batch;
  rules.require(count >= 0 && count <= kMaxExtent, "sequences.count is ", count,
                " but must be from 0 to 2^29");
  rules.require(!is_packed || q.shape.batch == 1, "q.batch is ", q.shape.batch,
                " but must be 1, since sequences.query_offsets packs q");
  rules.require(sequences.count == count || sequences.count == 0, "sequences.count is ",
                sequences.count, " but q.batch is ", count, ", and there are no query_offsets");
  check_aligned(rules, "sequences.query_offsets", sequences.query_offsets);
  check_aligned(rules, "sequences.key_offsets", sequences.key_offsets);
  check_aligned(rules, "sequences.key_lengths", sequences.key_lengths);
  check_aligned(rules, "sequences.pages.data", sequences.pages.data);
  check_aligned(rules, "sequences.faults", sequences.faults);
  if (count == 0) return;  // The arrays are then empty, and may be null.
  check_pages(rules, sequences, k);
  if (sequences.key_offsets != nullptr) {
    rules.require(k.shape.batch == 1, "k.batch is ", k.shape.batch,
                  " but must be 1, since sequences.key_offsets packs k");
  } else if (sequences.pages.data == nullptr) {
    rules.require(k.shape.batch == count, "k.batch is ", k.shape.batch,
                  is_packed ? " but sequences.count is " : " but q.batch is ", count);
  }
}

// Each extent is 1 or that of `full`. The rows start at multiples of `alignment` bytes.
void check_mask_array(Rules& rules, const Tensor& array, const Shape& full, int alignment) {
  if (!rules.status().ok()) return;
  const int element_bytes = bits_of(array.type) / 8;
  for (const Axis& axis : kStridedAxes) {
    const std::int64_t extent = array.shape.*axis.extent;
    const std::int64_t wanted = full.*axis.extent;
    const std::int64_t stride = array.strides.*axis.stride;
    rules.require(extent == 1 || extent == wanted, array.name, '.', axis.name, " is ", extent,
                  wanted == 1 ? " but must be " : " but must be 1 or ", wanted);
    rules.serve_only(extent <= 1 || (stride >= 0 && stride < kMaxStrideBytes / element_bytes &&
                                     stride * element_bytes % alignment == 0),
                     array.name, ".strides.", axis.name, " is ", stride,
                     " but must be a multiple of ", alignment / element_bytes,
                     ", from 0 to 2^40 bytes");
  }
  rules.require(array.shape.dim >= 0 && array.shape.dim < kMaxExtent, array.name, ".dim is ",
                array.shape.dim, " but must be from 0 to below 2^29");
  check_aligned(rules, array.name, array.data, alignment);
}

// Whether the caller has given the array. One with a shape but no data is surely a mistake.
bool is_given(Rules& rules, const Tensor& array) {
  rules.require(array.data != nullptr || array.shape.dim == 0 || is_empty(array.shape), array.name,
                " has a shape, but its data is null");
  return array.data != nullptr;
}

void check_type(Rules& rules, const Tensor& tensor, Type type) {
  rules.require(tensor.type == type, tensor.name, ".type is ", name_of(tensor.type),
                " but must be ", name_of(type));
}

void check_dim(Rules& rules, const Tensor& tensor, std::int64_t dim) {
  rules.require(tensor.shape.dim == dim, tensor.name, ".dim is ", tensor.shape.dim, " but must be ",
                dim);
}

void check_masks(Rules& rules, const Arguments& arguments) {
  if (!rules.status().ok()) return;
  const Masks& masks = arguments.masks;
  const Sequences& sequences = arguments.sequences;
  const Shape& q = arguments.q.shape;
  const Shape tokens{.batch = q.batch, .seq = q.seq};
  // The device checks the lengths that only it knows.
  const bool knows_keys = sequences.key_offsets == nullptr && sequences.key_lengths == nullptr;

  if (const Tensor ranges{masks.key_ranges, "masks.key_ranges"}; is_given(rules, ranges)) {
    check_type(rules, ranges, Type::s32);
    check_dim(rules, ranges, 2);
    check_mask_array(rules, ranges, tokens, 8);
  }
  if (const Tensor bias{masks.bias, "masks.bias"}; is_given(rules, bias)) {
    const bool is_plain = bias.type == Type::u8 || bias.type == Type::fp32;
    if (bits_of(arguments.q.type) == 16) {
      rules.require(is_plain || bias.type == arguments.q.type, "masks.bias.type is ",
                    name_of(bias.type), " but must be u8, fp32 or q.type, which is ",
                    name_of(arguments.q.type));
    } else {
      rules.require(is_plain || bias.type == Type::bf16 || bias.type == Type::fp16,
                    "masks.bias.type is ", name_of(bias.type),
                    " but must be u8, fp32, bf16 or fp16");
    }
    if (knows_keys) check_dim(rules, bias, arguments.k.shape.seq);
    check_mask_array(rules, bias, q, 16);
  }
  if (const Tensor states{masks.blocks.states, "masks.blocks.states"}; is_given(rules, states)) {
    const std::int64_t queries = masks.blocks.queries;
    const std::int64_t keys = masks.blocks.keys;
    check_type(rules, states, Type::u8);
    rules.require(queries > 0, "masks.blocks.queries is ", queries, " but must be positive");
    rules.serve_only(keys > 0 && keys % kWordKeys == 0, "masks.blocks.keys is ", keys,
                     " but must be a positive multiple of ", kWordKeys);
    if (!rules.status().ok()) return;
    if (knows_keys) check_dim(rules, states, cuda::ceil_div(arguments.k.shape.seq, keys));
    check_mask_array(rules, states,
                     {.batch = q.batch, .seq = cuda::ceil_div(q.seq, queries), .heads = q.heads},
                     1);
  }
  if (const Tensor tree{masks.tree, "masks.tree"}; is_given(rules, tree)) {
    check_type(rules, tree, Type::s32);
    check_mask_array(rules, tree, tokens, 4);
  }
  if (const Tensor slopes{masks.alibi_slopes, "masks.alibi_slopes"}; is_given(rules, slopes)) {
    const std::int64_t count = sequences.query_offsets != nullptr ? sequences.count : q.batch;
    check_type(rules, slopes, Type::fp32);
    check_dim(rules, slopes, 1);
    check_mask_array(rules, slopes, {.batch = count, .seq = 1, .heads = q.heads}, 4);
  }
}

void check_merged(Rules& rules, const Tensor& tensor) {
  rules.serve_only(
      tensor.type == Type::bf16 || tensor.type == Type::fp16 || tensor.type == Type::fp32,
      tensor.name, ".type is ", name_of(tensor.type), " but must be bf16, fp16 or fp32");
  check_extents(rules, tensor);
  check_present(rules, tensor);
  check_memory(rules, tensor);
}

// For append(), whose kernel takes any dim and any strides.
void check_unaligned(Rules& rules, const Tensor& tensor, Type type) {
  check_type(rules, tensor, type);
  double rows = 1;
  for (const Axis& axis : {kBatch, kSeq, kHeads, kDim}) {
    const std::int64_t extent = tensor.shape.*axis.extent;
    rules.require(extent >= 0 && extent <= kMaxExtent, tensor.name, '.', axis.name, " is ", extent,
                  " but must be from 0 to 2^29");
    rows *= axis.stride == nullptr ? 1 : static_cast<double>(extent);
  }
  rules.serve_only(rows <= INT32_MAX, tensor.name, " has 2^31 rows or more");
  check_present(rules, tensor);
  check_aligned(rules, tensor.name, tensor.data, bits_of(type) / 8);
}

void check_rotary(Rules& rules, const Rotary& rotary, const Tensor& k) {
  const Tensor cos{rotary.cos, "rotary.cos"};
  const Tensor sin{rotary.sin, "rotary.sin"};
  if (!is_given(rules, cos)) return;
  for (const Tensor& table : {cos, sin})
    check_unaligned(rules, table, cos.type == Type::fp32 ? Type::fp32 : k.type);
  check_same(rules, sin, cos, {kBatch, kSeq, kHeads, kDim});
  rules.require(cos.shape.batch == 1 && cos.shape.heads == 1,
                "rotary.cos must have a batch and heads of 1");
  rules.require(cos.shape.dim <= k.shape.dim / 2, "rotary.cos has ", cos.shape.dim,
                " pairs but k.dim is ", k.shape.dim);
}

}  // namespace

Status validate(const Append& arguments) { return validate(arguments, arguments.k.type); }

Status validate(const Append& arguments, Type cache_type) {
  const Tensor k{arguments.k, "k"};
  const Tensor v{arguments.v, "v"};
  const Tensor k_cache{arguments.k_cache, "k_cache"};
  const Tensor v_cache{arguments.v_cache, "v_cache"};
  Rules rules;
  rules.serve_only(k.type == Type::bf16 || k.type == Type::fp16, "k.type is ", name_of(k.type),
                   " but must be bf16 or fp16");
  if (!rules.status().ok()) return rules.status();
  for (const Tensor& tensor : {k, v}) check_unaligned(rules, tensor, k.type);
  for (const Tensor& cache : {k_cache, v_cache}) check_unaligned(rules, cache, cache_type);
  check_same(rules, v, k, {kBatch, kSeq, kHeads});
  check_same(rules, k_cache, k, {kHeads, kDim});
  check_same(rules, v_cache, k_cache, {kBatch, kSeq, kHeads});
  check_same(rules, v_cache, v, {kDim});
  for (const Tensor& cache : {k_cache, v_cache}) check_rows_are_distinct(rules, cache);
  check_rotary(rules, arguments.rotary, k);
  if (const Tensor q{arguments.q, "q"}; is_given(rules, q)) {
    const Tensor rotated{arguments.rotated_q, "rotated_q"};
    for (const Tensor& tensor : {q, rotated}) check_unaligned(rules, tensor, k.type);
    check_same(rules, q, k, {kBatch, kDim});
    check_same(rules, rotated, q, {kBatch, kSeq, kHeads, kDim});
    check_rows_are_distinct(rules, rotated);
  }
  if (k.shape.batch == 0) return rules.status();

  rules.require(arguments.key_lengths != nullptr && arguments.new_key_lengths != nullptr &&
                    arguments.key_lengths != arguments.new_key_lengths,
                "key_lengths and new_key_lengths must be two arrays");
  check_aligned(rules, "key_lengths", arguments.key_lengths);
  check_aligned(rules, "new_key_lengths", arguments.new_key_lengths);
  check_aligned(rules, "pages.data", arguments.pages.data);
  check_pages(rules, {.key_lengths = arguments.key_lengths, .pages = arguments.pages}, k_cache);
  if (arguments.pages.data == nullptr) check_same(rules, k_cache, k, {kBatch});
  return rules.status();
}

Status validate_problem(const Arguments& arguments) {
  Rules rules;
  check_types(rules, {arguments.q, "q"}, {arguments.k, "k"}, {arguments.v, "v"},
              {arguments.out, "out"});
  return rules.status().ok() ? validate_any_types(arguments) : rules.status();
}

Status validate_any_types(const Arguments& arguments) {
  const Tensor q{arguments.q, "q"};
  const Tensor k{arguments.k, "k"};
  const Tensor v{arguments.v, "v"};
  const Tensor out{arguments.out, "out"};

  Rules rules;
  for (const Tensor& tensor : {q, k, v}) check_extents(rules, tensor);
  check_sequences(rules, arguments.sequences, q, k);
  check_same(rules, k, q, {kDim});
  check_same(rules, v, k, {kBatch, kSeq, kHeads});
  check_same(rules, out, q, {kBatch, kSeq, kHeads});
  check_same(rules, out, v, {kDim});
  rules.require(q.shape.heads == 0 || (k.shape.heads > 0 && q.shape.heads % k.shape.heads == 0),
                "k.heads is ", k.shape.heads, " but must divide q.heads, which is ", q.shape.heads);
  for (const Tensor& tensor : {q, k, v, out}) check_memory(rules, tensor);
  check_rows_are_distinct(rules, out);
  check_options(rules, arguments);
  check_masks(rules, arguments);
  return rules.status();
}

Status validate(const Arguments& arguments) {
  if (Status status = validate_problem(arguments); !status.ok()) return status;
  return validate_pointers(arguments);
}

Status validate_pointers(const Arguments& arguments) {
  Rules rules;
  for (const Tensor& tensor : {Tensor{arguments.q, "q"}, Tensor{arguments.k, "k"},
                               Tensor{arguments.v, "v"}, Tensor{arguments.out, "out"}})
    check_present(rules, tensor);
  check_workspace(rules, arguments.workspace);
  return rules.status();
}

Status validate(std::span<const Part> parts, const Output& out, const float* lse) {
  const Tensor result{out, "out"};
  Rules rules;
  rules.require(!parts.empty(), "there are no parts");
  rules.serve_only(parts.size() <= kMaxMergedParts, "there are ", parts.size(),
                   " parts but may be at most ", kMaxMergedParts, "; merge them in rounds");
  check_merged(rules, result);
  check_rows_are_distinct(rules, result);
  check_aligned(rules, "lse", lse);
  for (std::size_t i = 0; i < parts.size() && rules.status().ok(); ++i) {
    const Tensor part{parts[i].out, "its out"};
    check_same(rules, part, result, {kBatch, kSeq, kHeads, kDim});
    check_merged(rules, part);
    rules.require(parts[i].lse != nullptr || is_empty(out.shape), "its lse is null");
    check_aligned(rules, "its lse", parts[i].lse);
    if (!rules.status().ok())
      return {rules.status().code(), "part " + std::to_string(i) + ": " + rules.status().message()};
  }
  return rules.status();
}

}  // namespace fmha::detail
