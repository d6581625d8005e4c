#pragma once

#include <bit>
#include <cstdint>

#include <fmha/mla.hpp>

#include "problem/divisor.hpp"

namespace fmha::detail::mla {

using fmha::mla::CacheFormat;
using fmha::mla::kRopeDim;
using fmha::mla::kValueDim;

/// What stands for a channel: a value is its code times its group's scale.
enum class Codec : std::uint8_t { none, e4m3_by_fp32, e4m3_by_e8m0, e2m1_by_e4m3 };

/// A CacheFormat in numbers. Sizes and places are in bytes.
struct Format {
  Codec codec;
  int dim;
  int coded_channels;  // These come first. The rest have 16 bits.
  int group_channels;  // That share a scale.
  int data_bytes;      // Of a token, without a footer.
  int footer_bytes;    // For each token.
  int scales_at;       // In a token's data, if there is no footer.
  int uncoded_at;      // Where the 16-bit channels begin.
  /// A channel's scale lies `channel >> scale_shift` bytes into its token's, or in that word.
  int scale_shift = std::countr_zero(static_cast<unsigned>(group_channels / scale_bytes()));

  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int code_bits() const {
    return codec == Codec::e2m1_by_e4m3 ? 4 : 8;
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr int scale_bytes() const {
    return codec == Codec::e4m3_by_fp32 ? 4 : 1;
  }
};

constexpr Format format_of(CacheFormat format, int plain_dim) {
  using enum Codec;
  // clang-format off
  switch (format) {
    case CacheFormat::v32:            return {e4m3_by_fp32, 576, 512, 128, 656,  0, 512, 528};
    case CacheFormat::v4:             return {e4m3_by_e8m0, 512, 448,  64, 576,  8,   0, 448};
    case CacheFormat::v41_footer:     return {e4m3_by_e8m0, 512, 512,  32, 512, 16,   0,   0};
    case CacheFormat::v41_inline:     return {e4m3_by_e8m0, 512, 512,  32, 528,  0, 512,   0};
    case CacheFormat::v41_fp4_footer: return {e2m1_by_e4m3, 512, 512,  16, 256, 32,   0,   0};
    case CacheFormat::v41_fp4_inline: return {e2m1_by_e4m3, 512, 512,  16, 288,  0, 256,   0};
    case CacheFormat::plain:          break;
  }
  // clang-format on
  return {none, plain_dim, 0, plain_dim, 2 * plain_dim, 0, 0, 0};
}

/// Rows are addressed in chunks of this size, so that 32 bits reach 64 GiB.
inline constexpr int kChunkBytes = 16;

/// Where a cache keeps its tokens.
struct CacheLayout {
  Format format;
  int pages;
  Divisor page_tokens;
  std::uint32_t page_chunks;   // From one page to the next.
  std::uint32_t token_chunks;  // From one token's data to the next's.
  // What the kernels need for every block, in bytes.
  int panel_bytes;  // Of the codes of 64 channels.
  int rope_at;      // Where the channels from 512 on begin.
  int scales_at;    // From the data of a page's first token to its scales.
  int scales_step;  // How that changes from token to token.

  [[nodiscard]] TCGEN05_HOST_DEVICE std::uint32_t chunk_of(int page, int token) const {
    return page * page_chunks + token * token_chunks;
  }

  /// The bytes from a token's data to its scales.
  [[nodiscard]] TCGEN05_HOST_DEVICE int scales_of(int token) const {
    return scales_at + token * scales_step;
  }
};

}  // namespace fmha::detail::mla
