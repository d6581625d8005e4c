#pragma once

#include "fp8/converter.cuh"
#include "fp8/types.cuh"

namespace fmha::detail::fp8 {

/// A block of V as TMA loads it, and with its keys contiguous, since an 8-bit wgmma cannot
/// transpose.
template <int kKeys, int kChannels>
struct ValueBlock {
  using Loaded = layout::SmemTile<std::uint8_t, layout::smem_tile<std::uint8_t>(kChannels, kKeys,
                                                                                layout::Major::mn)>;
  using Transposed = layout::SmemTile<__nv_fp8_e4m3, layout::smem_tile<__nv_fp8_e4m3>(
                                                         kChannels, kKeys, layout::Major::k)>;

  /// A warp's quarter of the work: of every 128 keys, the 32 for which its lanes give `key`. It
  /// also reorders each 16 keys, to suit P: a thread's scores are those of the keys 2t, 2t + 1,
  /// 2t + 8 and 2t + 9, but an 8-bit A wants four neighbours.
  ///
  /// It takes 16 channels at a time. ldmatrix transposes pairs of channels, and a permutation of
  /// bytes then parts the even channels from the odd.
  TCGEN05_DEVICE static void transpose(const Loaded& from, Transposed& to, int key) {
    constexpr int kInFlight = 2;
    const int lane = tcgen05::lane_index();
    // Eight even rows would share four sets of banks. So the last four rows of each matrix take the
    // other parity.
    const std::uint32_t first_bytes = lane < 16 ? 0x6420 : 0x7531;
    const int channel = lane % 8 * 2 + (lane / 8 + lane / 4) % 2;
    auto source = static_cast<std::uint32_t>(layout::offset<Loaded::kShape.in_bytes()>(0, key));
    auto* target = &to(channel, key / 16 * 16);
    // Otherwise every piece's address would hold a register for good.
    tcgen05::detail::pin(source);
    std::uint32_t pairs[kInFlight][4];
#pragma unroll
    for (int i = 0; i < kSquares * kPiecesPerLine + kInFlight; ++i) {
      auto& own = pairs[i % kInFlight];
      if (const int piece = i - kInFlight; piece >= 0) {
        std::uint32_t words[4];
#pragma unroll
        for (int j = 0; j < 4; ++j)
          words[j] = __byte_perm(own[j & 2], own[j | 1], first_bytes ^ j % 2 * 0x1111);
        tcgen05::stmatrix(target + piece % kPiecesPerLine * kPieceChannels * kLineBytes +
                              piece / kPiecesPerLine * kSquareBytes,
                          words);
      }
      if (i < kSquares * kPiecesPerLine) {
        tcgen05::ldmatrix<tcgen05::Transpose::yes>(
            own, static_cast<const std::byte*>(from.panel(0)) + i / kPiecesPerLine * kSquareBytes +
                     (source ^ i % kPiecesPerLine * kPieceChannels));
      }
    }
  }

 private:
  static constexpr int kPieceChannels = 16;
  static constexpr int kLineBytes = 128;
  static constexpr int kPiecesPerLine = kLineBytes / kPieceChannels;
  static constexpr int kSquareBytes = kLineBytes * kLineBytes;
  // Of 128 keys by 128 channels. They lie one after another, in both tiles alike.
  static constexpr int kSquares = sizeof(Loaded) / kSquareBytes;
  static_assert(kKeys == kLineBytes || kChannels == kLineBytes);
};

/// The Converter that transposes each block on its way.
template <class Config>
struct Transposer {
  static constexpr int kKeyWarps = 0;
  static constexpr int kValueWarps = tcgen05::kWarpgroupWarps;
  using Block = ValueBlock<Config::kKeyTile, Config::kValueSlice>;

  struct Storage {
    typename Block::Loaded v[Config::kConverterStages];
    tcgen05::Ring<Config::kConverterStages> v_ring;

    TCGEN05_DEVICE void init() { v_ring.init(1, kValueWarps); }
  };

  template <class K>
  TCGEN05_DEVICE static void run(const Params<K>& params, CommonStorage<K>& storage) {
    BlockConverter<Config>::for_each_block(params, storage, [&](const auto& at) {
      at.convert_next(storage.converter.v, storage.converter.v_ring, storage.tiles.v,
                      storage.rings.v, [](const auto& from, auto& to) {
                        const unsigned thread = threadIdx.x % tcgen05::kWarpgroupThreads;
                        Block::transpose(from, to, static_cast<int>(thread));
                      });
    });
  }
};

}  // namespace fmha::detail::fp8
