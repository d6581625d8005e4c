#pragma once

#include "fp8/converter.cuh"
#include "fp8/types.cuh"

namespace fmha::detail::fp8 {

/// The Converter that makes V's keys contiguous, since an 8-bit wgmma cannot transpose.
///
/// It also reorders each 16 keys, to suit P. A thread's scores are those of the keys 2t, 2t + 1,
/// 2t + 8 and 2t + 9, but an 8-bit A wants four neighbours. So V puts those four side by side.
template <class Config>
struct Transposer {
  static constexpr int kKeyWarps = 0;
  static constexpr int kValueWarps = tcgen05::kWarpgroupWarps;
  using Loaded = typename AsLoaded<Config>::Values;
  using Transposed = typename OperandTiles<Config>::Values;

  struct Storage {
    Loaded v[Config::kConverterStages];
    tcgen05::Ring<Config::kConverterStages> v_ring;

    TCGEN05_DEVICE void init() { v_ring.init(1, kValueWarps); }
  };

  template <class K>
  TCGEN05_DEVICE static void run(const Params<K>& params, CommonStorage<K>& storage) {
    convert_blocks(params, storage, storage.converter.v, storage.converter.v_ring, storage.tiles.v,
                   storage.rings.v,
                   [](const Loaded& from, Transposed& to) { transpose(from, to); });
  }

 private:
  static_assert(Config::kKeyTile == kValueWarps * tcgen05::kWarpThreads, "a lane for each key");

  // Each warp takes 32 keys, 16 channels at a time. ldmatrix transposes pairs of channels, and a
  // permutation of bytes then parts the even channels from the odd.
  TCGEN05_DEVICE static void transpose(const Loaded& from, Transposed& to) {
    constexpr int kChannels = 16;
    constexpr int kBatch = 2;
    const int key = static_cast<int>(threadIdx.x % tcgen05::kWarpgroupThreads);
    const int lane = tcgen05::lane_index();
    // Eight even rows would share four sets of banks. So the last four rows of each matrix take the
    // other parity.
    const std::uint32_t first_bytes = lane < 16 ? 0x6420 : 0x7531;
    const int channel = lane % 8 * 2 + (lane / 8 + lane / 4) % 2;
    auto source = static_cast<std::uint32_t>(layout::offset<Loaded::kShape.in_bytes()>(0, key));
    auto* target = &to(channel, key / 16 * 16);
    // Otherwise every piece's address would hold a register for good.
    tcgen05::detail::pin(source);
#pragma unroll
    for (int first = 0; first < Config::kValueSlice; first += kBatch * kChannels) {
      std::uint32_t pairs[kBatch][4];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        constexpr int kWidth = Loaded::kShape.panel_width();
        const int column = first + i * kChannels;
        tcgen05::ldmatrix<tcgen05::Transpose::yes>(
            pairs[i], static_cast<const std::byte*>(from.panel(column / kWidth)) +
                          (source ^ column % kWidth));
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        std::uint32_t words[4];
#pragma unroll
        for (int j = 0; j < 4; ++j)
          words[j] = __byte_perm(pairs[i][j & 2], pairs[i][j | 1], first_bytes ^ j % 2 * 0x1111);
        tcgen05::stmatrix(target + (first + i * kChannels) * Config::kKeyTile, words);
      }
    }
  }
};

}  // namespace fmha::detail::fp8
