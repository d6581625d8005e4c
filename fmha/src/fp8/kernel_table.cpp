#include "fp8/kernel_table.hpp"

#include <algorithm>

#include "api/row_tests.hpp"
#include "fp8/kernels.hpp"
#include "fp8/validate.hpp"

namespace fmha::detail::fp8 {
namespace {

using namespace row_tests;
using fmha::fp8::Blocks;

template <Blocks kBlocks>
bool scaled_by(const Call& call, const Tiling& tiling) {
  return call.descales->blocks == kBlocks && values_fit(call, tiling);
}

template <KernelRow::Test kServes>
bool e4m3(const Call& call, const Tiling& tiling) {
  return call.arguments.q.type == Type::e4m3 && scaled_by<Blocks::none>(call, tiling) &&
         kServes(call, tiling);
}

bool widened(const Call& call, const Tiling& tiling) {
  return bits_of(call.arguments.q.type) == 16 && values_fit(call, tiling);
}

// Hopper's dense kernels transpose V into the workspace.
bool transposing(const Call& call, const Tiling& tiling) {
  return dense(call, tiling) && call.has_workspace;
}

// Enough work tiles read each block of V to pay for that.
bool long_prefill(const Call& call, const Tiling& tiling) {
  const Problem& problem = call.problem;
  return prefill(call, tiling) && 1.0 * problem.queries * problem.heads / problem.kv_heads >= 1024;
}

// A block's largest weight is exact, so a short row is more accurate in blocks of 128 keys than of
// 256, and FP8 gains no speed on it anyway.
template <KernelRow::Test kIsPreferred>
bool long_rows(const Call& call, const Tiling& tiling) {
  const Arguments& arguments = call.arguments;
  const std::int64_t pages = std::max<std::int64_t>(arguments.sequences.pages.columns, 1);
  return kIsPreferred(call, tiling) &&
         (arguments.batch_invariant || pages * arguments.k.shape.seq > 2 * tiling.keys);
}

// The kernels that decode keep P in fp16, so they round otherwise than those that prefill.
constexpr KernelRow::Test kDecodes = not_invariant<scaled_by<Blocks::none>>;

constexpr Architecture kHopper = Architecture::hopper;
constexpr Architecture kBlackwell = Architecture::blackwell;
// clang-format off
const KernelRow kForwardKernels[] = {
  {kHopper,    "Decode64",   kDecode64,              kDecodes,                 one_tile},
  {kHopper,    "Decode128",  kDecode128,             kDecodes,                 one_tile},
  {kHopper,    "Decode256",  kDecode256,             kDecodes,                 one_tile},
  {kHopper,    "Widened128", hopper::kWidened128,    widened,                  always},
  {kHopper,    "Widened256", hopper::kWidened256,    widened,                  always},
  {kHopper,    "Dense128",   hopper::kDense128,      e4m3<transposing>,        long_rows<long_prefill>},
  {kHopper,    "Varlen128",  hopper::kVarlen128,     e4m3<varlen>,             long_rows<always>},
  {kHopper,    "Varlen192",  hopper::kVarlen192,     e4m3<varlen>,             always},
  {kHopper,    "Dense256",   hopper::kDense256,      e4m3<transposing>,        long_prefill},
  {kHopper,    "Varlen256",  hopper::kVarlen256,     e4m3<varlen>,             always},

  {kBlackwell, "Decode64",   kDecode64,              kDecodes,                 one_tile},
  {kBlackwell, "Decode128",  kDecode128,             kDecodes,                 one_tile},
  {kBlackwell, "Decode256",  kDecode256,             kDecodes,                 one_tile},
  {kBlackwell, "Widened128", blackwell::kWidened128, widened,                  always},
  {kBlackwell, "Widened256", blackwell::kWidened256, widened,                  always},
  {kBlackwell, "Mxfp8",      blackwell::kMxfp8,      scaled_by<Blocks::mxfp8>, always},
  {kBlackwell, "Nvfp4",      blackwell::kNvfp4,      scaled_by<Blocks::nvfp4>, always},
  {kBlackwell, "Dense128",   blackwell::kDense128,   e4m3<dense>,              prefill},
  {kBlackwell, "Varlen128",  blackwell::kVarlen128,  e4m3<varlen>,             always},
  {kBlackwell, "Varlen192",  blackwell::kVarlen192,  e4m3<varlen>,             always},
  {kBlackwell, "Varlen256",  blackwell::kVarlen256,  e4m3<varlen>,             always},
};
// clang-format on

}  // namespace

std::span<const KernelRow> forward_kernels() { return kForwardKernels; }

Family family_of(const fmha::fp8::Descales& descales) {
  return {kForwardKernels,
          [](const Arguments& arguments, const fmha::fp8::Descales* given) {
            return validate(arguments, *given);
          },
          &descales};
}

}  // namespace fmha::detail::fp8

namespace fmha::fp8 {

Status supports(const Arguments& arguments, const Descales& descales,
                std::optional<int> compute_capability) {
  return detail::fp8::family_of(descales).supports(arguments, compute_capability);
}

std::size_t workspace_bytes(const Arguments& arguments, const Descales& descales) {
  return detail::fp8::family_of(descales).workspace_bytes(arguments);
}

Status forward(const Arguments& arguments, const Descales& descales, CUstream_st* stream) {
  return detail::fp8::family_of(descales).forward(nullptr, arguments, stream);
}

}  // namespace fmha::fp8
