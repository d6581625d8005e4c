#include "fp8/validate.hpp"

#include "api/validate.hpp"
#include "fp8/block_scales.hpp"
#include "problem/masks.hpp"
#include "problem/rules.hpp"

namespace fmha::detail::fp8 {
namespace {

using fmha::fp8::Descales;

constexpr std::int64_t kMaxDim = 256;

bool is_fp8(Type type) { return type == Type::e4m3 || type == Type::e5m2; }
bool is_half(Type type) { return type == Type::bf16 || type == Type::fp16; }
Type codes_of(Blocks blocks) { return blocks == Blocks::nvfp4 ? Type::e2m1 : Type::e4m3; }

void require_type(Rules& rules, const Tensor& tensor, bool holds, const auto&... wanted) {
  rules.require(holds, tensor.name, ".type is ", name_of(tensor.type), " but must be ", wanted...);
}

void check_types(Rules& rules, const Arguments& arguments, Blocks blocks) {
  const Tensor q{arguments.q, "q"};
  const Tensor k{arguments.k, "k"};
  const Tensor v{arguments.v, "v"};
  const Tensor out{arguments.out, "out"};
  if (blocks == Blocks::none && is_half(q.type)) {
    require_type(rules, k, is_fp8(k.type), "e4m3 or e5m2",
                 is_half(k.type) ? "; fmha::forward() takes 16 bits" : "");
    require_type(rules, v, v.type == k.type, "k.type, which is ", name_of(k.type));
    return require_type(rules, out, out.type == q.type || out.type == Type::fp32,
                        "fp32 or q.type, which is ", name_of(q.type));
  }
  if (blocks == Blocks::none) {
    require_type(rules, q, q.type == Type::e4m3, "bf16, fp16 or e4m3",
                 q.type == Type::e2m1 ? ", since descales.blocks is none" : "");
  } else {
    require_type(rules, q, q.type == codes_of(blocks), name_of(codes_of(blocks)),
                 ", as descales.blocks says");
  }
  require_type(rules, k, k.type == q.type, "q.type, which is ", name_of(q.type));
  require_type(rules, v, v.type == Type::e4m3, "e4m3, since q.type is ", name_of(q.type));
  require_type(rules, out, is_half(out.type) || out.type == Type::fp32, "bf16, fp16 or fp32");
}

void check_dim(Rules& rules, const Tensor& tensor, int step, std::int64_t most) {
  const std::int64_t dim = tensor.shape.dim;
  rules.serve_only(dim > 0 && dim <= most && dim % step == 0, tensor.name, ".dim is ", dim,
                   " but must be a multiple of ", step, " from ", step, " to ", most);
}

// The caller has checked the heads.
void check_descales(Rules& rules, const Tensor& descales, std::int64_t batch) {
  if (descales.data == nullptr) {
    return rules.require(descales.shape.dim == 0 || is_empty(descales.shape), descales.name,
                         " has a shape, but its data is null");
  }
  const Shape& shape = descales.shape;
  require_type(rules, descales, descales.type == Type::fp32, "fp32");
  rules.require(shape.seq == 1 && shape.dim == 1, descales.name, " has a seq of ", shape.seq,
                " and a dim of ", shape.dim, " but both must be 1");
  rules.require(shape.batch == 1 || shape.batch == batch, descales.name, ".batch is ", shape.batch,
                " but must be 1 or the number of sequences, which is ", batch);
  for (const Axis& axis : {kBatch, kHeads}) {
    const std::int64_t stride = descales.strides.*axis.stride;
    rules.serve_only(shape.*axis.extent <= 1 || (stride >= 0 && stride < kMaxStrideBytes / 4),
                     descales.name, ".strides.", axis.name, " is ", stride,
                     " but must be from 0 to 2^40 bytes");
  }
  check_aligned(rules, descales.name, descales.data);
}

void check_descales(Rules& rules, const Descales& descales, std::int64_t batch,
                    std::int64_t kv_heads) {
  for (const Tensor& each : {Tensor{descales.q, "descales.q"}, Tensor{descales.k, "descales.k"},
                             Tensor{descales.v, "descales.v"}}) {
    check_descales(rules, each, batch);
    rules.require(each.data == nullptr || each.shape.heads == 1 || each.shape.heads == kv_heads,
                  each.name, ".heads is ", each.shape.heads, " but must be 1 or k.heads, which is ",
                  kv_heads);
  }
}

void check_block_scales(Rules& rules, const char* name, const void* scales, Blocks blocks,
                        const Input& tensor) {
  rules.require(blocks != Blocks::none || scales == nullptr, name, " is given, but blocks is none");
  rules.require(blocks == Blocks::none || scales != nullptr || tensor.data == nullptr ||
                    is_empty(tensor.shape),
                name, " is null");
  check_aligned(rules, name, scales, 16);
}

void check_blocks(Rules& rules, const Arguments& arguments, const Descales& descales) {
  check_block_scales(rules, "descales.q_blocks", descales.q_blocks, descales.blocks, arguments.q);
  check_block_scales(rules, "descales.k_blocks", descales.k_blocks, descales.blocks, arguments.k);
  if (descales.blocks == Blocks::none) return;
  check_dim(rules, {arguments.q, "with block scales, q"}, 32, kScaledTile);
  check_dim(rules, {arguments.v, "with block scales, v"}, 16, kScaledTile);
  rules.serve_only(is_uniform(arguments.sequences) && arguments.splits.value_or(1) == 1 &&
                       !has_masks(arguments.masks),
                   "block scales serve no sequences, no splits and none of the arrays in masks");
  rules.serve_only(is_empty(arguments.q.shape) || !is_empty(arguments.k.shape),
                   "block scales need at least one key");
}

}  // namespace

Status validate(const Arguments& arguments, const Descales& descales) {
  Rules rules;
  rules.require(descales.blocks <= Blocks::nvfp4,
                "descales.blocks is no value of fmha::fp8::Blocks");
  check_types(rules, arguments, descales.blocks);
  check_dim(rules, {arguments.q, "q"}, 16, kMaxDim);
  check_dim(rules, {arguments.v, "v"}, 16, kMaxDim);
  rules.serve_only(arguments.p_storage != PStorage::smem, "p_storage is smem, which serves no FP8");
  check_blocks(rules, arguments, descales);
  if (!rules.status().ok()) return rules.status();
  if (Status status = validate_any_types(arguments); !status.ok()) return status;
  const Sequences& sequences = arguments.sequences;
  check_descales(rules, descales,
                 sequences.query_offsets != nullptr ? sequences.count : arguments.q.shape.batch,
                 arguments.k.shape.heads);
  return rules.status();
}

Status validate(const Append& arguments, const Descales& descales) {
  const Tensor cache{arguments.k_cache, "k_cache"};
  Rules rules;
  require_type(rules, cache, is_fp8(cache.type), "e4m3 or e5m2");
  rules.serve_only(descales.blocks == Blocks::none, "a cache has no block scales");
  if (!rules.status().ok()) return rules.status();
  if (Status status = detail::validate(arguments, cache.type); !status.ok()) return status;
  check_descales(rules, descales, arguments.k.shape.batch, arguments.k.shape.heads);
  return rules.status();
}

Status validate(const fmha::fp8::Quantize& job) {
  const Tensor x{job.x, "x"};
  const Tensor codes{job.codes, "codes"};
  const Tensor descales{job.descales, "descales"};
  Rules rules;
  rules.require(job.blocks <= Blocks::nvfp4, "blocks is no value of fmha::fp8::Blocks");
  require_type(rules, x, is_half(x.type) || x.type == Type::fp32, "bf16, fp16 or fp32");
  if (job.blocks == Blocks::none) {
    require_type(rules, codes, is_fp8(codes.type), "e4m3 or e5m2");
    check_dim(rules, x, 16, kMaxExtent);
  } else {
    require_type(rules, codes, codes.type == codes_of(job.blocks), name_of(codes_of(job.blocks)),
                 ", as blocks says");
    check_dim(rules, x, 32, kScaledTile);
  }
  check_counts(rules, x);
  check_same(rules, codes, x, {kBatch, kSeq, kHeads, kDim});
  rules.serve_only(
      1.0 * x.shape.batch * x.shape.heads * static_cast<double>(x.shape.seq + kScaledTile) <=
          0x1p40,
      "x has more than 2^40 rows");
  for (const Tensor& tensor : {x, codes}) {
    check_present(rules, tensor);
    check_memory(rules, tensor);
  }
  check_rows_are_distinct(rules, codes);
  check_block_scales(rules, "block_scales", job.block_scales, job.blocks, x);
  check_descales(rules, descales, x.shape.batch);
  if (descales.data == nullptr) return rules.status();
  const std::int64_t heads = descales.shape.heads;
  rules.require(heads == x.shape.heads || (heads > 0 && x.shape.heads % heads == 0),
                "descales.heads is ", heads, " but must divide x.heads, which is ", x.shape.heads);
  if (job.calibrates) check_rows_are_distinct(rules, descales);
  return rules.status();
}

}  // namespace fmha::detail::fp8
