#include "coded_batch.hpp"

#include <string_view>

#include "fp8/kernel_table.hpp"
#include "support/device_buffer.hpp"

namespace fmha::host {
namespace {

using Bytes = support::DeviceBuffer<unsigned char>;

void round_to(Type type, Tensor& tensor) {
  for (float& value : tensor.values) value = from_bits(to_bits(value, type), type);
}

void descale(Tensor& tensor, const MaskValues& descales, std::int64_t sequence,
             std::int64_t kv_heads) {
  const auto [batch, seq, heads, dim] = tensor.shape;
  for (std::int64_t i = 0; i < std::ssize(tensor.values) && !descales.values.empty(); ++i)
    tensor.values[i] *=
        static_cast<float>(*descales.row(sequence, 0, i / dim % heads / (heads / kv_heads)));
}

}  // namespace

CodedBatch::CodedBatch(Batch batch, Type q_type, Type cache_type) : codes(std::move(batch)) {
  for (Problem& sequence : codes) {
    sequence.q_codes = q_type;
    sequence.kv_codes = cache_type;
    round_to(q_type, sequence.q);
    round_to(cache_type, sequence.k);
    round_to(cache_type, sequence.v);
  }
}

Batch CodedBatch::real() const {
  Batch batch = codes;
  for (std::int64_t i = 0; i < std::ssize(batch); ++i) {
    const std::int64_t kv_heads = batch[i].k.shape.heads;
    descale(batch[i].q, q_descales, i, kv_heads);
    descale(batch[i].k, k_descales, i, kv_heads);
    descale(batch[i].v, v_descales, i, kv_heads);
  }
  return batch;
}

std::vector<Results<float>> CodedBatch::solve(const Layout& layout, const detail::KernelRow* kernel,
                                              const BatchMasks& masks) const {
  DeviceBatch on_device(codes, layout, masks);
  Arguments& arguments = on_device.arguments;
  std::vector<Bytes> memory;
  const auto place = [&](const MaskValues& array) {
    return place_mask(array, [&](const auto& bytes) { return memory.emplace_back(bytes).data(); });
  };
  const fp8::Descales descales{
      .q = place(q_descales), .k = place(k_descales), .v = place(v_descales)};

  std::size_t bytes = fp8::workspace_bytes(arguments, descales);
  if (kernel != nullptr) {
    detail::Call call{.arguments = arguments,
                      .problem = detail::make_problem(arguments),
                      .device = {},
                      .stream = nullptr,
                      .has_workspace = true,
                      .descales = &descales};
    check(detail::find_device({}, call.device));
    if (detail::is_empty(arguments.q.shape) || !kernel->can_run(call)) return {};
    bytes = kernel->kernel.plan(call).workspace_bytes;
  }
  arguments.workspace = {.data = memory.emplace_back(bytes + 1).data(), .bytes = bytes};
  check(detail::fp8::family_of(descales).forward(kernel, arguments, nullptr));
  auto results = on_device.results();
  EXPECT_EQ(on_device.faults(), 0U);
  return results;
}

std::vector<const detail::KernelRow*> fp8_kernels_of_this_device() {
  const bool is_hopper = describe_device().major == 9;
  std::vector<const detail::KernelRow*> rows;
  for (const detail::KernelRow& row : detail::fp8::forward_kernels()) {
    const std::string_view name = row.name;
    if ((row.architecture == detail::Architecture::hopper) == is_hopper && name != "Mxfp8" &&
        name != "Nvfp4")
      rows.push_back(&row);
  }
  return rows;
}

Type query_type_for(const detail::KernelRow& kernel, Type half, Type for_decoding) {
  const std::string_view name = kernel.name;
  if (name.starts_with("Decode")) return for_decoding;
  return name.starts_with("Widened") ? half : Type::e4m3;
}

}  // namespace fmha::host
