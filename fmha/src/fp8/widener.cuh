#pragma once

#include "fp8/codes.cuh"
#include "fp8/converter.cuh"
#include "fp8/types.cuh"

namespace fmha::detail::fp8 {

/// The Converter that widens an FP8 cache to the queries' type, for the 16-bit kernels of either
/// architecture. Two warps take K, and two V.
template <class Config>
struct Widener {
  static constexpr int kKeyWarps = tcgen05::kWarpgroupWarps / 2;
  static constexpr int kValueWarps = kKeyWarps;

  struct Storage {
    typename AsLoaded<Config>::Keys k[Config::kConverterStages];
    typename AsLoaded<Config>::Values v[Config::kConverterStages];
    tcgen05::Ring<Config::kConverterStages> k_ring;
    tcgen05::Ring<Config::kConverterStages> v_ring;

    TCGEN05_DEVICE void init() {
      k_ring.init(1, kKeyWarps);
      v_ring.init(1, kValueWarps);
    }
  };

  template <class K>
  TCGEN05_DEVICE static void run(const Params<K>& params, CommonStorage<K>& storage) {
    // A block of V lies in shared memory as one of K does, so both take the same code.
    static_assert(layout::transposed(Config::kV) == Config::kK);
    auto& own = storage.converter;
    const bool takes_keys = tcgen05::warp_index() % tcgen05::kWarpgroupWarps < kKeyWarps;
    convert_blocks(params, storage, takes_keys ? own.k : &layout::transposed(own.v[0]),
                   takes_keys ? own.k_ring : own.v_ring,
                   takes_keys ? storage.tiles.k : &layout::transposed(storage.tiles.v[0]),
                   takes_keys ? storage.rings.k : storage.rings.v, [&](const auto& from, auto& to) {
                     params.kv.with_cache_type([&]<Type kType> { widen_block<kType>(from, to); });
                   });
  }

 private:
  // A thread takes 8 channels of every eighth key, which all have the same swizzle.
  template <Type kType>
  TCGEN05_DEVICE static void widen_block(const auto& from, auto& to) {
    using Half = typename Config::Half;
    constexpr int kThreads = kKeyWarps * tcgen05::kWarpThreads;
    constexpr int kPieces = Config::kHeadDim / 8;
    constexpr int kPattern = 8;
    constexpr int kLineBytes = 128;
    constexpr int kBatch = 4;
#pragma unroll 1
    for (int piece = static_cast<int>(threadIdx.x % kThreads); piece < kPattern * kPieces;
         piece += kThreads) {
      const auto* source = reinterpret_cast<const uint2*>(&from(piece / kPieces, piece % kPieces * 8));
      auto* target = reinterpret_cast<uint4*>(&to(piece / kPieces, piece % kPieces * 8));
#pragma unroll 1
      for (int key = 0; key < Config::kKeyTile; key += kBatch * kPattern) {
        uint2 codes[kBatch];
#pragma unroll
        for (int i = 0; i < kBatch; ++i)
          codes[i] = source[(key + i * kPattern) * (kLineBytes / sizeof(uint2))];
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const uint2 low = widen<kType, Half>(codes[i].x);
          const uint2 high = widen<kType, Half>(codes[i].y);
          target[(key + i * kPattern) * (kLineBytes / sizeof(uint4))] = {low.x, low.y, high.x, high.y};
        }
      }
    }
  }
};

}  // namespace fmha::detail::fp8
