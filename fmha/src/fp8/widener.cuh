#pragma once

#include "fp8/codes.cuh"
#include "fp8/converter.cuh"
#include "fp8/types.cuh"

namespace fmha::detail::fp8 {

/// The Converter that widens an FP8 cache for the 16-bit kernels of either architecture.
template <class Config>
struct Widener {
  static constexpr int kKeyWarps = tcgen05::kWarpgroupWarps;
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
    auto& own = storage.converter;
    const auto widen_keys = [&](const auto& from, auto& to) {
      params.kv.with_cache_type([&]<Type kType> { widen_block<kType>(from, to); });
    };
    // A block of V lies in shared memory as one of K does.
    const auto widen_values = [&](const auto& from, auto& to) {
      widen_keys(layout::transposed(from), layout::transposed(to));
    };
    BlockConverter<Config>::for_each_block(params, storage, [&](const auto& at) {
      at.convert_next(own.k, own.k_ring, storage.tiles.k, storage.rings.k, widen_keys);
      at.convert_next(own.v, own.v_ring, storage.tiles.v, storage.rings.v, widen_values);
    });
  }

 private:
  // A thread takes 8 channels of every eighth key, which all have the same swizzle.
  template <Type kType, class Half, layout::SmemLayout kLayout>
  TCGEN05_DEVICE static void widen_block(const auto& from, layout::SmemTile<Half, kLayout>& to) {
    constexpr int kThreads = kKeyWarps * tcgen05::kWarpThreads;
    constexpr int kPieces = Config::kHeadDim / 8;
    constexpr int kPattern = 8;
    constexpr int kLineBytes = 128;
    constexpr int kBatch = 4;
#pragma unroll 1
    for (int piece = static_cast<int>(threadIdx.x % kThreads); piece < kPattern * kPieces;
         piece += kThreads) {
      const auto* source =
          reinterpret_cast<const uint2*>(&from(piece / kPieces, piece % kPieces * 8));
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
          target[(key + i * kPattern) * (kLineBytes / sizeof(uint4))] = {low.x, low.y, high.x,
                                                                         high.y};
        }
      }
    }
  }
};

}  // namespace fmha::detail::fp8
