#include "quantized_problem.hpp"

#include <cmath>

namespace fmha::host {
namespace {

using fp8::Blocks;
using std::int64_t;
using Bytes = std::vector<unsigned char>;

// It starts as NaN.
void* allocate(DeviceProblem& owner, std::size_t bytes) {
  return owner.upload(Bytes(bytes, 0xFF).data(), bytes);
}

template <class T>
std::vector<T> download(const void* data, std::size_t count) {
  std::vector<T> values(count);
  check(cudaDeviceSynchronize());
  if (count != 0) check(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

Output dense(void* data, Type type, const Shape& shape) {
  return {.data = data, .type = type, .shape = shape, .strides = bshd_strides(shape)};
}

float code_at(const Bytes& codes, Type type, int64_t index) {
  if (type != Type::e2m1) return from_bits(codes[index], type);
  constexpr float kMagnitudes[] = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  const int code = codes[index / 2] >> index % 2 * 4 & 0xF;
  return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
}

// `head` counts through the batch.
float block_scale_at(const Bytes& scales, Blocks blocks, int64_t seq, int64_t head, int64_t token,
                     int64_t channel) {
  if (blocks == Blocks::none) return 1;
  const int64_t group = blocks == Blocks::mxfp8 ? 32 : 16;
  const int64_t tile = head * ((seq + 127) / 128) + token / 128;
  const int64_t scale = channel / group;
  const unsigned char code = scales[tile * 128 * 128 / group + scale / 4 * 512 + token % 32 * 16 +
                                    token % 128 / 32 * 4 + scale % 4];
  return blocks == Blocks::mxfp8 ? std::ldexp(1.F, code - 127) : from_bits(code, Type::e4m3);
}

}  // namespace

CodedTensor::CodedTensor(const Tensor& tensor, Type type, Blocks blocks, int64_t descale_heads,
                         DeviceProblem& owner) {
  const Shape& shape = tensor.shape;
  const Shape descales{.batch = shape.batch, .seq = 1, .heads = descale_heads, .dim = 1};
  job = {.x = dense(owner.upload(tensor.values.data(), tensor.values.size() * sizeof(float)),
                    Type::fp32, shape),
         .codes = dense(allocate(owner, element_count(shape) * bits_of(type) / 8), type, shape),
         .descales =
             dense(allocate(owner, element_count(descales) * sizeof(float)), Type::fp32, descales),
         .blocks = blocks,
         .block_scales = allocate(owner, fp8::block_scale_bytes(shape, blocks))};
  check(fp8::quantize(job));
}

Tensor CodedTensor::decoded() const {
  const auto [batch, seq, heads, dim] = job.x.shape;
  const int64_t count = element_count(job.x.shape);
  const int64_t descale_heads = job.descales.shape.heads;
  const Bytes codes = download<unsigned char>(job.codes.data, count * bits_of(job.codes.type) / 8);
  const Bytes scales =
      download<unsigned char>(job.block_scales, fp8::block_scale_bytes(job.x.shape, job.blocks));
  const auto descales = download<float>(job.descales.data, batch * descale_heads);
  Tensor tensor{.shape = job.x.shape, .values = std::vector<float>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const int64_t head = i / dim / heads / seq * heads + i / dim % heads;
    tensor.values[i] =
        code_at(codes, job.codes.type, i) *
        block_scale_at(scales, job.blocks, seq, head, i / dim / heads % seq, i % dim) *
        descales[head / (heads / descale_heads)];
  }
  return tensor;
}

QuantizedProblem::QuantizedProblem(const Problem& problem, const Format& format)
    : decoded_(problem),
      on_device_(problem, Type::fp32),
      arguments_(on_device_.arguments()),
      descales_{.blocks = format.blocks} {
  const auto code = [&](Tensor& tensor, Type type, Blocks blocks, Input& codes, Input& descales) {
    const CodedTensor coded(tensor, type, blocks, problem.k.shape.heads, on_device_);
    tensor = coded.decoded();
    codes = coded.job.codes;
    descales = coded.job.descales;
    return coded.job.block_scales;
  };
  if (bits_of(format.q) == 16) {
    for (float& value : decoded_.q.values)
      value = from_bits(to_bits(value, problem.type), problem.type);
  } else {
    descales_.q_blocks = code(decoded_.q, format.q, format.blocks, arguments_.q, descales_.q);
    decoded_.q_codes = format.q;
  }
  descales_.k_blocks = code(decoded_.k, format.k, format.blocks, arguments_.k, descales_.k);
  code(decoded_.v, format.v, Blocks::none, arguments_.v, descales_.v);
  const std::size_t bytes = fp8::workspace_bytes(arguments_, descales_);
  arguments_.workspace = {.data = allocate(on_device_, bytes), .bytes = bytes};
}

}  // namespace fmha::host
