#pragma once

#include "mla/codes.cuh"
#include "mla/locator.cuh"

namespace fmha::detail::mla {

/// Where 64 bytes of each of a block's keys wait to be widened. Each thread has its own chunks.
struct CodeStage {
  uint4 chunks[kBlockKeys * 4];
};

/// A stage for each panel of a block, in a kernel that widens.
template <class K, bool = K::kWidens>
struct CodeStages {};

template <class K>
struct CodeStages<K, true> {
  CodeStage codes[K::kBlockPanels];
};

/// Fills a warp's eight rows of the slots from a quantised cache, in *steps* of two panels. Four
/// lanes share a row, so each has one run of it in each panel. A whole producer warp makes each
/// call.
///
/// A lane copies its codes to their stage a whole block ahead, which covers DRAM's latency. Loads
/// into registers could not: ptxas tracks them all with one scoreboard, so each wait would be for
/// the newest. `Storage` has the CodeStages, and one more stage for a format that ends in bf16.
template <class K, class Storage>
class Widener {
 public:
  TCGEN05_DEVICE Widener(Storage& storage, typename Queue<K>::SlotCursor& cursor, int warp)
      : storage_(storage), cursor_(cursor), warp_(warp) {}

  /// Names the *next* block: the one after that which fill() will write. It may have no keys.
  TCGEN05_DEVICE void open(const KeySource& source, const Block& block) {
    const CacheLayout& layout = source.layout;
    const unsigned lane = Rows(warp_).lane();
    const int row = static_cast<int>(lane / 4);
    const std::uint32_t chunk = __shfl_sync(~0U, block.chunk, row);
    const unsigned scales_at = __shfl_sync(~0U, layout.scales_of(block.token), row);
    exists_ = chunk != kNoRow;
    const std::byte* data = source.data + std::size_t{exists_ ? chunk : 0} * kChunkBytes;
    panel_bytes_ = layout.panel_bytes;
    // Two lanes copy the same chunk of 4-bit codes, and each will use a half.
    const unsigned run = first_step() * kStepChannels / kRunChannels + lane % 4;
    codes_ = data + (run * panel_bytes_ / 4 & ~(kChunkBytes - 1U));

    const unsigned word_at = lane % 4 * kStepChannels >> layout.format.scale_shift & ~3U;
    const auto* words = reinterpret_cast<const std::uint32_t*>(data + (scales_at + word_at));
    scales_ = next_scales_;
    next_scales_ = {};
    if (exists_) next_scales_.x = words[0];
    if (exists_ && layout.format.codec == Codec::e2m1_by_e4m3) next_scales_.y = words[1];
  }

  /// Writes a block, and starts to copy the next one's codes.
  TCGEN05_DEVICE void fill(const Format& format) {
    if (format.codec == Codec::e2m1_by_e4m3) {
      fill_from<Codec::e2m1_by_e4m3>(format);
    } else if (format.codec == Codec::e4m3_by_fp32) {
      fill_from<Codec::e4m3_by_fp32>(format);
    } else {
      fill_from<Codec::e4m3_by_e8m0>(format);
    }
  }

  /// In place of fill(), where there is nothing to widen.
  TCGEN05_DEVICE void skip() {
#pragma unroll 1
    for (unsigned step = 0; step < kSteps; ++step) {
      wait_for_codes();  // Two copies to one place must not overlap.
      copy_step(step);
    }
  }

  /// After fill() or skip(), if the next block has a dim of 576: copies the panel that lies
  /// `offset` bytes into each of its rows. That is complete when the block has been written.
  TCGEN05_DEVICE void copy(int offset, auto& tile, int panel) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      // The steps have moved `codes_` on by a byte for each channel.
      tcgen05::cp_async<kChunkBytes>(&uncoded_place(tile, panel, half),
                                     codes_ + (offset - kValueDim) + half * kPanelChannels,
                                     exists_ ? kChunkBytes : 0);
    }
  }

  /// The last call for a block, with the next one's format.
  TCGEN05_DEVICE void finish(const Format& format) {
    if (ends_uncoded(format)) copy_codes(storage_.last_code_stage());
  }

 private:
  using Rows = Gather<K::kProducerWarps>;
  static_assert(Rows::kWarpRows == 8);
  static constexpr int kStepChannels = 2 * kPanelChannels;
  static constexpr int kSteps = K::kBlockPanels / 2;
  static constexpr int kSlotSteps = K::kSlotPanels / 2;

  TCGEN05_DEVICE static unsigned first_step() { return K::first_channel() / kStepChannels; }

  // V4 has its last panel in bf16, which takes two stages.
  TCGEN05_DEVICE static bool ends_uncoded(const Format& format) {
    return format.coded_channels == K::first_channel() + (K::kBlockPanels - 1) * kPanelChannels;
  }

  [[nodiscard]] TCGEN05_DEVICE uint4& own_chunk(CodeStage& stage) const {
    return stage.chunks[warp_ * tcgen05::kWarpThreads + tcgen05::lane_index()];
  }

  // Eight channels of the lane's row.
  [[nodiscard]] TCGEN05_DEVICE uint4& place(auto& tile, int panel, int channel) const {
    const int row = warp_ * Rows::kWarpRows + tcgen05::lane_index() / 4;
    return *static_cast<uint4*>(in_panel(tile, panel, row, channel));
  }
  [[nodiscard]] TCGEN05_DEVICE uint4& uncoded_place(auto& tile, int panel, int half) const {
    return place(tile, panel, half * kPanelChannels / 2 + tcgen05::lane_index() % 4 * 8);
  }

  // Each step's copies are a group, with any others that follow them.
  TCGEN05_DEVICE static void wait_for_codes() {
    tcgen05::cp_async_commit_group();
    tcgen05::cp_async_wait_group<kSteps - 1>();
  }

  TCGEN05_DEVICE void copy_codes(CodeStage& stage) {
    tcgen05::cp_async<kChunkBytes>(&own_chunk(stage), codes_, exists_ ? kChunkBytes : 0);
    codes_ += panel_bytes_;
  }

  TCGEN05_DEVICE void copy_step(unsigned step) {
    copy_codes(storage_.codes[2 * step]);
    copy_codes(storage_.codes[2 * step + 1]);
  }

  // The loop stays rolled, since the other roles need the instruction cache too.
  template <Codec kCodec>
  TCGEN05_DEVICE void fill_from(const Format& format) {
    int stage = 0;
#pragma unroll 1
    for (unsigned step = 0; step < kSteps; ++step) {
      const bool is_uncoded =
          kCodec == Codec::e4m3_by_e8m0 && step == kSteps - 1 && ends_uncoded(format);
      wait_for_codes();
      const uint4 first = own_chunk(storage_.codes[2 * step]);
      const uint4 second = own_chunk(storage_.codes[2 * step + 1]);
      const unsigned row_step = first_step() + step;
      const auto word = [&](std::uint32_t own) {
        return __shfl_sync(~0U, own, static_cast<int>(row_step), 4);
      };
      const std::uint32_t first_word = word(scales_.x);
      const std::uint32_t second_word =
          kCodec == Codec::e2m1_by_e4m3 ? word(scales_.y) : first_word;
      if (step % kSlotSteps == 0) stage = storage_.queue.acquire(cursor_);
      copy_step(step);

      auto& slot = storage_.slots[stage];
      const int panel = static_cast<int>(step % kSlotSteps * 2);
      widen_run<kCodec>(first, first_word, format, 2 * row_step, slot, panel);
      if (is_uncoded) {
        uncoded_place(slot, panel + 1, 0) = second;
        uncoded_place(slot, panel + 1, 1) = own_chunk(storage_.last_code_stage());
      } else {
        widen_run<kCodec>(second, second_word, format, 2 * row_step + 1, slot, panel + 1);
      }
    }
  }

  // `word` has the run's scale. Its panel is `row_panel` in the row, and `panel` in the slot.
  template <Codec kCodec>
  TCGEN05_DEVICE void widen_run(uint4 codes, std::uint32_t word, const Format& format,
                                unsigned row_panel, auto& slot, int panel) const {
    const int lane = tcgen05::lane_index();
    const int channel = lane % 4 * kRunChannels;
    const auto scale = scale_from<kCodec>(
        word, ((row_panel * kPanelChannels + channel) >> format.scale_shift) % 4);
    if constexpr (kCodec == Codec::e2m1_by_e4m3) {
      const std::uint32_t low = lane % 2 == 0 ? codes.x : codes.z;
      const std::uint32_t high = lane % 2 == 0 ? codes.y : codes.w;
      codes = {e2m1_to_e4m3(low), e2m1_to_e4m3(low >> 16), e2m1_to_e4m3(high),
               e2m1_to_e4m3(high >> 16)};
    }
    place(slot, panel, channel) = widen(codes.x, codes.y, scale);
    place(slot, panel, channel + 8) = widen(codes.z, codes.w, scale);
  }

  Storage& storage_;
  typename Queue<K>::SlotCursor& cursor_;
  int warp_;
  // The words with the scales of the two panels of step `lane % 4`. Only 4-bit codes need both.
  uint2 scales_{};
  // The rest is of the next block.
  uint2 next_scales_{};
  const std::byte* codes_ = nullptr;
  bool exists_ = false;
  unsigned panel_bytes_ = 0;
};

}  // namespace fmha::detail::mla
