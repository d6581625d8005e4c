#pragma once

#include "fp8/codes.cuh"
#include "sm90/query_tile.cuh"

namespace fmha::detail::fp8 {

/// The shared memory of the kernel in decode.cu.
template <class K>
struct DecodeStorage : sm90::Storage<K> {
  using Tile = sm90::QueryTile<K, K::kKeyTile / K::kConsumerWarps>;

  /// What a consumer warp has of a work tile, over its own keys.
  struct Partial {
    // The padding spreads a warp's rows over the banks.
    alignas(16) float output[K::kTileRows][K::kValueSlice + 8];
    decltype(Tile::softmax) softmax[tcgen05::kWarpThreads];
  };
  Partial partials[K::kConsumerWarps];
  tcgen05::Ring<1> partial_ring;

  /// Called by one thread.
  TCGEN05_DEVICE void init_barriers() {
    constexpr int kConsumers = K::kConsumerWarps * tcgen05::kWarpThreads;
    this->init_common(K::kConsumerWarps, K::kConsumerWarps, kConsumers + tcgen05::kWarpThreads);
    partial_ring.init(kConsumers, tcgen05::kWarpThreads);
    tcgen05::fence_mbarrier_init();
  }
};

/// One of the warps that share a query tile of 16 rows in decode.cu. It takes 32 keys of each
/// block, widens them to fp16 in registers, and multiplies by mma.sync.
///
/// ldmatrix gives a thread four neighbouring channels of K, where the MMA expects two pairs that
/// are 8 apart. Any order will do if Q has it too. Of V it gives two channels of two keys, so one
/// MMA takes the even channels and one the odd.
template <class K>
class DecodeWarp {
  static constexpr int kKeys = K::kKeyTile / K::kConsumerWarps;
  using Storage = DecodeStorage<K>;
  using Tile = typename Storage::Tile;
  using WorkTile = typename K::WorkTile;
  using Softmax = decltype(Tile::softmax);
  using Scores = sm90::Fragment<kKeys>;
  using Output = sm90::Fragment<K::kValueSlice>;
  static constexpr int kRows = Output::kRows;
  static constexpr int kChannels = 16;  // Of one matrix of ldmatrix, and of one MMA.
  static_assert(kKeys == tcgen05::kWarpThreads, "a lane names each key");

 public:
  TCGEN05_DEVICE DecodeWarp(const Params<K>& params, Storage& storage,
                            InLocalMemory<typename Tile::Carry>& carry)
      : params_(params),
        storage_(storage),
        tile_(params, storage, carry, 0),
        operands_(storage, 0),
        warp_(sm90::consumer_warp()) {}

  TCGEN05_DEVICE static void run(const Params<K>& params, Storage& storage) {
    InLocalMemory<typename Tile::Carry> carry;
    DecodeWarp warp(params, storage, carry);
    for (auto cursor = cursor_of(params, storage); cursor.valid(); ++cursor) warp.attend(*cursor);
  }

 private:
  TCGEN05_DEVICE void attend(const WorkTile& work) {
    operands_.q.wait();
    tile_.read_descales(work);
    if (params_.kv.query_type == Type::bf16) {
      read_queries<__nv_bfloat16>(work);
    } else if (params_.kv.query_type == Type::fp16) {
      read_queries<__half>(work);
    } else {
      read_queries<__nv_fp8_e4m3>(work);
    }
    release(operands_.q);
    tile_.reset_softmax(work);
#pragma unroll
    for (int i = 0; i < Output::kValues; ++i) tile_.output[i] = 0;
    // Plain steps have a loop of their own for each type, so that it jumps over no other code.
    for (int block = work.blocks().last; block >= work.blocks().first; --block) {
      params_.kv.with_cache_type([&]<Type kType> {
#pragma unroll 1
        for (; block >= work.blocks().first &&
               __any_sync(~0U, tile_.needs_preparing(work, block)) == 0;
             --block)
          step([](const auto& use) { use.template operator()<kType>(); }, [](auto& /*scores*/) {});
      });
      if (block < work.blocks().first) break;
      step([&](const auto& use) { params_.kv.with_cache_type(use); },
           [&](auto& scores) { tile_.prepare(scores, work, block, warp_); });
    }
    share_partial();
  }

  TCGEN05_DEVICE void step(const auto& with_cache_type, const auto& prepare) {
    float scores[Scores::kValues] = {};
    operands_.k.wait();
    with_cache_type([&]<Type kType> { multiply_keys<kType>(scores); });
#pragma unroll
    for (int i = 0; i < Scores::kValues; ++i) scores[i] *= query_factors_[Scores::slot(i)];
    prepare(scores);

    typename Softmax::Factors factors;
    if (tile_.softmax.update_max(scores, tile_.scoring(), factors)) [[unlikely]] {
#pragma unroll
      for (int i = 0; i < Output::kValues; ++i) tile_.output[i] *= factors[Output::slot(i)];
    }
    tile_.softmax.exponentiate(scores, tile_.scoring());
    std::uint32_t weights[Scores::kValues / 2];
#pragma unroll
    for (int i = 0; i < Scores::kValues / 2; ++i)
      weights[i] = layout::pack<__half>(scores[2 * i], scores[2 * i + 1]);

    operands_.v.wait();
    with_cache_type([&]<Type kType> { multiply_values<kType>(weights); });
    release(operands_.k, operands_.v);
  }

  TCGEN05_DEVICE static void release(auto&... readers) {
    tcgen05::fence_proxy_async();
    __syncwarp();
    (readers.release(), ...);
  }

  TCGEN05_DEVICE static int own_row(int slot) { return Output::row(slot) % K::kTileRows; }
  TCGEN05_DEVICE static int own_channel() { return 2 * Output::first_column(); }

  // A power of two takes each row to the top of fp16's range, whatever its type. That is exact for
  // all but the elements below 2^-31 of the row's largest.
  template <class Query>
  TCGEN05_DEVICE void read_queries(const WorkTile& work) {
    constexpr int kPerWord = layout::detail::values_per_cell<Query>();
#pragma unroll
    for (int slot = 0; slot < kRows; ++slot) {
      if (slot > 0 && __any_sync(~0U, tile_.row(work, slot).exists) == 0) {
        query_factors_[slot] = 0;
#pragma unroll
        for (int i = 0; i < K::kHeadDim / 4; i += 2) queries_[i + slot] = 0;
        continue;
      }
      float values[K::kHeadDim / 4];
#pragma unroll
      for (int i = 0; i < K::kHeadDim / 4; i += kPerWord) {
        const int channel = i / 4 * kChannels + own_channel() + i % 4;
        const auto& word = operands_.q.tile()(own_row(slot), channel * sizeof(Query));
        layout::detail::from_cell<Query>(reinterpret_cast<const std::uint32_t&>(word), values + i);
      }
      float chains[4] = {};
#pragma unroll
      for (int i = 0; i < K::kHeadDim / 4; ++i)
        chains[i % 4] = fmaxf(chains[i % 4], fabsf(values[i]));
      const float largest = max_of_lanes<Output::kThreadsPerRow>(
          fmaxf(fmaxf(chains[0], chains[1]), fmaxf(chains[2], chains[3])));
      const std::uint32_t exponent =
          __float_as_uint(fminf(fmaxf(largest, 0x1p-111F), FLT_MAX)) >> 23;
      query_factors_[slot] = __uint_as_float((exponent - 15) << 23);
      const float factor = __uint_as_float((2 * 127 + 15 - exponent) << 23);
#pragma unroll
      for (int i = 0; i < K::kHeadDim / 4; i += 2)
        queries_[i + slot] = layout::pack<__half>(values[i] * factor, values[i + 1] * factor);
    }
  }

  template <Type kType>
  TCGEN05_DEVICE void multiply_keys(float (&scores)[Scores::kValues]) const {
#pragma unroll
    for (int channel = 0; channel < K::kHeadDim; channel += kChannels) {
      std::uint32_t codes[4];
      tcgen05::ldmatrix(codes, &operands_.k.tile()(warp_ * kKeys + tcgen05::lane_index(), channel));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint2 keys = widen<kType>(codes[i]);
        wgmma::warp_mma<__half>(&scores[4 * i], &queries_[channel / 4], keys.x, keys.y);
      }
    }
  }

  template <Type kType>
  TCGEN05_DEVICE void multiply_values(const std::uint32_t (&weights)[Scores::kValues / 2]) {
#pragma unroll
    for (int channel = 0; channel < K::kValueSlice; channel += kChannels) {
      std::uint32_t codes[4];
      tcgen05::ldmatrix<tcgen05::Transpose::yes>(
          codes, &operands_.v.tile()(channel, warp_ * kKeys + tcgen05::lane_index()));
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const uint2 early = widen<kType>(__byte_perm(codes[i], 0, 0x3120));
        const uint2 late = widen<kType>(__byte_perm(codes[i + 1], 0, 0x3120));
        wgmma::warp_mma<__half>(&tile_.output[channel / 2], &weights[2 * i], early.x, late.x);
        wgmma::warp_mma<__half>(&tile_.output[channel / 2 + 4], &weights[2 * i], early.y, late.y);
      }
    }
  }

  TCGEN05_DEVICE void share_partial() {
    storage_.partial_ring.wait_empty(partial_at_);
    auto& partial = storage_.partials[warp_];
    partial.softmax[tcgen05::lane_index()] = tile_.softmax;
#pragma unroll
    for (int channel = 0; channel < K::kValueSlice; channel += kChannels) {
#pragma unroll
      for (int slot = 0; slot < kRows; ++slot) {
        const float* even = &tile_.output[channel / 2 + 2 * slot];
        reinterpret_cast<float4&>(partial.output[own_row(slot)][channel + own_channel()]) = {
            even[0], even[4], even[1], even[5]};
      }
    }
    storage_.partial_ring.full(partial_at_).arrive();
    ++partial_at_;
  }

  const Params<K>& params_;
  Storage& storage_;
  Tile tile_;
  sm90::Operands<K> operands_;
  int warp_;
  tcgen05::RingCursor<1> partial_at_;
  std::uint32_t queries_[K::kHeadDim / 4];
  float query_factors_[kRows];
};

}  // namespace fmha::detail::fp8
