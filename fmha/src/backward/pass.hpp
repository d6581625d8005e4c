#pragma once

#include <cuda.h>

#include "backward/problem.hpp"

// A pass keeps a tile of one side stationary, and streams the other side's blocks past it.
//
//             stationary   streamed   S                 dP                 sums
//   dq        Q, dO        K, V       Q K^T             dO V^T             dQ += dS K
//   dk, dv    K, V         Q, dO      K Q^T             V dO^T             dK += dS Q, dV += P dO
//   out       Q            K, V       Q K^T                                O  += P V
//
// So in every pass S comes from the two first operands, dP from the two second ones, dS multiplies
// the first streamed operand and P the second. Each sum has one owner, so its order is fixed.
namespace fmha::detail::backward {

enum class Pass : std::uint8_t {
  dq,
  dk_dv,
  dk,  // At a width of 256 there is no room for both.
  dv,
  out,    // The forward pass with dropout.
  fused,  // dk_dv that also adds up dQ, which saves computing S and dP twice. Only Hopper has it.
};

TCGEN05_HOST_DEVICE constexpr bool is_by_keys(Pass pass) {
  return pass != Pass::dq && pass != Pass::out;
}
TCGEN05_HOST_DEVICE constexpr bool sums_gradients(Pass pass) {
  return pass != Pass::dv && pass != Pass::out;
}
TCGEN05_HOST_DEVICE constexpr bool sums_weights(Pass pass) {
  return pass != Pass::dq && pass != Pass::dk;
}

/// Where a pass writes one of its sums.
struct Target {
  Output tensor;
  std::int64_t split_stride;  // In elements.
};

/// A stream is one head of one entry of the tensor's batch. Tickets go through the streams in
/// sections, which are few enough for L2 to hold what they stream.
struct TileOrder {
  int stream_tiles;
  int section_streams;
  int odd_streams;  // They make a smaller first section.
  // For a fused causal pass: the sequences that end before this tile of the last section's streams
  // are reversed, as are all of the other sections'. Otherwise it is negative.
  int first_tail_tile;
};

struct PassParams {
  CUtensorMap stationary[2];
  CUtensorMap streamed[2];
  Problem problem;
  Target of_gradients;
  Target of_weights;
  Launch launch;
  int work_tiles;
  int splits;  // Among which a tile's streamed blocks are dealt.
  TileOrder order;
};

/// A compiled pass.
struct PassKernel {
  void (*function)(PassParams);
  int threads;
  int shared_bytes;
  int stationary_rows;  // Of one TMA copy, as is the next.
  int step_rows;
};

/// Each architecture's kernels, for one type. They have a file each, to spread the build.
PassKernel hopper_bf16_kernel(Pass pass, int width);
PassKernel hopper_fp16_kernel(Pass pass, int width);
PassKernel blackwell_bf16_kernel(Pass pass, int width);
PassKernel blackwell_fp16_kernel(Pass pass, int width);

/// `Compiled<Element, pass, width>::kernel()` for a pass and a width that are known at run time.
template <template <class, Pass, int> class Compiled, class Element, bool kHasFused = false>
PassKernel select_kernel(Pass pass, int width) {
  const auto of_width = [&]<int kWidth>() {
    if (pass == Pass::dq) return Compiled<Element, Pass::dq, kWidth>::kernel();
    if (pass == Pass::out) return Compiled<Element, Pass::out, kWidth>::kernel();
    if constexpr (kWidth < kMaxWidth) {
      if constexpr (kHasFused) {
        if (pass == Pass::fused) return Compiled<Element, Pass::fused, kWidth>::kernel();
      }
      return Compiled<Element, Pass::dk_dv, kWidth>::kernel();
    } else {
      return pass == Pass::dk ? Compiled<Element, Pass::dk, kWidth>::kernel()
                              : Compiled<Element, Pass::dv, kWidth>::kernel();
    }
  };
  if (width == 64) return of_width.template operator()<64>();
  return width == 128 ? of_width.template operator()<128>()
                      : of_width.template operator()<kMaxWidth>();
}

}  // namespace fmha::detail::backward
