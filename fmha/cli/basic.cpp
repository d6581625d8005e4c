// `make run` builds the command with only Blackwell's forward kernels, since all the others take
// three times as long to compile. These stand in for their entry points.

#include <stdexcept>

#include <fmha/backward.hpp>
#include <fmha/fp8.hpp>
#include <fmha/mla.hpp>

#include "sm90/kernels.hpp"

namespace fmha {
namespace {

[[noreturn]] void lacks(const std::string& kernels) {
  throw std::runtime_error("`make run` has built this command without the kernels for " + kernels +
                           "; `make command` builds all of it");
}

constexpr detail::CompiledKernel kHopper{
    .tiling = {.tile_rows = 64, .tiles = 1, .keys = 64, .head_dim = 512, .value_slice = 512},
    .plan = [](const detail::Call&) -> detail::Plan { lacks("Hopper"); },
    .launch_bf16 = [](const detail::Call&) -> Status { lacks("Hopper"); },
    .launch_fp16 = [](const detail::Call&) -> Status { lacks("Hopper"); }};

}  // namespace

namespace detail::sm90 {
// NOLINTNEXTLINE(readability-isolate-declaration)
constinit const CompiledKernel kDense64Interleaved = kHopper, kDense64 = kHopper,
                               kDense128 = kHopper, kDense256 = kHopper, kDense512 = kHopper,
                               kShort64 = kHopper, kShort128 = kHopper, kWarpDecode64 = kHopper,
                               kWarpDecode128 = kHopper, kWarpDecode256 = kHopper,
                               kDecode64 = kHopper, kVarlen64Interleaved = kHopper,
                               kVarlen64 = kHopper, kDecode128 = kHopper, kVarlen128 = kHopper,
                               kVarlen192 = kHopper, kDecode256 = kHopper, kVarlen256 = kHopper,
                               kVarlen512 = kHopper;
}  // namespace detail::sm90

// NOLINTBEGIN(readability-named-parameter)
Status supports_backward(const Arguments&, const Gradients&, std::optional<int>) {
  lacks("--dout");
}
std::size_t backward_workspace_bytes(const Arguments&, const Gradients&) { lacks("--dout"); }
Status backward(const Arguments&, const Gradients&, CUstream_st*) { lacks("--dout"); }

Status fp8::supports(const Arguments&, const Descales&, std::optional<int>) { lacks("FP8"); }
std::size_t fp8::workspace_bytes(const Arguments&, const Descales&) { lacks("FP8"); }
Status fp8::forward(const Arguments&, const Descales&, CUstream_st*) { lacks("FP8"); }
std::size_t fp8::block_scale_bytes(const Shape&, Blocks) { lacks("FP8"); }
Status fp8::quantize(const Quantize&, CUstream_st*) { lacks("FP8"); }

std::size_t mla::workspace_bytes(const mla::Arguments&) { lacks("latent attention"); }
Status mla::forward(const mla::Arguments&, CUstream_st*) { lacks("latent attention"); }
// NOLINTEND(readability-named-parameter)

}  // namespace fmha
