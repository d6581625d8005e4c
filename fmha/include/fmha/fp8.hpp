/// @file
/// Attention on FP8 tensors, and their quantisers. Plain C++20.
#pragma once

#include <fmha/cache.hpp>
#include <fmha/fmha.hpp>

/// Attention on codes of 8 or 4 bits. A program that does not call it links none of its kernels.
///
/// | q | k | v | The products are in |
/// |---|---|---|---|
/// | bf16 or fp16 | e4m3 or e5m2 | k's type | 16 bits: the cache is widened exactly |
/// | e4m3 | e4m3 | e4m3 | e4m3, with P rounded to it |
/// | e4m3 or e2m1, with Blocks | q's type | e4m3 | Q K^T with block scales, and P V in e4m3 |
namespace fmha::fp8 {

/// Scales that each serve a few neighbouring channels of one row of Q or K. They need Blackwell,
/// dims up to 128, and sequences that each fill a batch entry, unsplit and without mask arrays.
enum class Blocks : std::uint8_t {
  none,   ///< There are only the descales.
  mxfp8,  ///< e4m3 codes, and a power of two for each 32.
  nvfp4,  ///< e2m1 codes, two to a byte with the even channel low, and an e4m3 scale for each 16.
};

/// A real value is its code times its descale. Each array is fp32 in device memory and is read
/// there, so a CUDA graph can be replayed with other contents. Its seq and dim are 1. Its batch
/// counts sequences and its heads are k's, for q too; either may be 1, to broadcast. One whose data
/// is null stands for 1. A negative descale, or a NaN, makes the rows that use it NaN.
struct Descales {
  Input q{};                       ///< It and k's apply before the scale and the soft cap.
  Input k{};                       ///< For the keys.
  Input v{};                       ///< For the values.
  Blocks blocks = Blocks::none;    ///< Further scales for q and k, which multiply too.
  const void* q_blocks = nullptr;  ///< As quantize() writes them, aligned to 16 bytes.
  const void* k_blocks = nullptr;  ///< The same for k.
};

/// As fmha::supports().
Status supports(const Arguments& arguments, const Descales& descales,
                std::optional<int> compute_capability = {});

/// As fmha::workspace_bytes().
std::size_t workspace_bytes(const Arguments& arguments, const Descales& descales);

/// As fmha::forward(), with the types of the table above. The dims are multiples of 16, up to 256.
/// Where q has 8 or 4 bits, `out` and a bias may be either of bf16 and fp16, or fp32.
Status forward(const Arguments& arguments, const Descales& descales, CUstream_st* stream = nullptr);

/// One tensor to be rounded to codes.
struct Quantize {
  Input x{};       ///< bf16, fp16 or fp32. `dim` is a multiple of 16, or of 32 for `blocks`.
  Output codes{};  ///< With x's shape. e4m3 or e5m2; with `blocks`, the type that it names.
  /// fp32, with a seq and a dim of 1. Its batch is 1 or x's. Its heads divide x's, and serve them
  /// in groups: give q as many as k has. If its data is null, the descale is 1.
  Output descales{};
  /// Sets each descale so that the largest finite value that it serves gets the largest code.
  /// Otherwise they are only read, and a value beyond the codes' range gets the nearest code.
  bool calibrates = true;
  Blocks blocks = Blocks::none;  ///< Then `dim` is at most 128.
  void* block_scales = nullptr;  ///< Receives block_scale_bytes(). Aligned to 16 bytes.
};

/// The size of a tensor's block scales: for each batch entry, head and 128 tokens, in that order,
/// the scales of a tile of 128 x 128 as layout::ScaleLayout places them.
std::size_t block_scale_bytes(const Shape& shape, Blocks blocks);

/// Enqueues the rounding, to nearest even. An infinity becomes NaN, as a NaN stays. Like forward(),
/// it neither allocates nor synchronises.
Status quantize(const Quantize& job, CUstream_st* stream = nullptr);

/// As fmha::append(), into caches that are both e4m3 or both e5m2. The new keys and values are
/// divided by `descales.k` and `descales.v`, and rounded as by quantize().
Status append(const Append& arguments, const Descales& descales, CUstream_st* stream = nullptr);

}  // namespace fmha::fp8
