#pragma once

#include <cstdint>

#include <tcgen05/cluster.cuh>
#include <tcgen05/ring.cuh>

namespace fmha::detail::sm90 {

/// Where two CTAs each have half of the head dim, each has half of every score. A warp and its twin
/// in the other CTA trade their halves through this, in shared memory.
template <int kValues>
class ScoreExchange {
 public:
  using Turn = tcgen05::RingCursor<1>;

  TCGEN05_DEVICE void init() { ring_.init(1, 1); }

  /// Called by a whole warp, as is receive().
  TCGEN05_DEVICE void send(const float (&own)[kValues], Turn turn) {
    const int lane = tcgen05::lane_index();
    if (tcgen05::elect_one()) ring_.full(turn).arrive_expect(sizeof inbox_);
    ring_.template wait_empty<tcgen05::Scope::cluster>(turn);
#pragma unroll
    for (int i = 0; i < kValues / 4; ++i)
      store_in_twin(&own[4 * i], inbox_[i][lane], ring_.full(turn).in_cta(twin()));
  }

  /// Addition commutes, so both CTAs get the same bits.
  TCGEN05_DEVICE void receive(const float (&own)[kValues], float (&sums)[kValues], Turn turn) {
    const int lane = tcgen05::lane_index();
    ring_.template wait_full<tcgen05::Scope::cluster>(turn);
#pragma unroll
    for (int i = 0; i < kValues / 4; ++i) {
      const float4 other = inbox_[i][lane];
      sums[4 * i] = own[4 * i] + other.x;
      sums[4 * i + 1] = own[4 * i + 1] + other.y;
      sums[4 * i + 2] = own[4 * i + 2] + other.z;
      sums[4 * i + 3] = own[4 * i + 3] + other.w;
    }
    __syncwarp();
    release_own_shared_memory();
    if (tcgen05::elect_one()) ring_.empty(turn).in_cta(twin()).arrive_relaxed();
  }

  /// After this, nothing more arrives here, and the CTA may exit.
  TCGEN05_DEVICE void drain(Turn turn) const {
    ring_.template drain<tcgen05::Scope::cluster>(turn);
  }

 private:
  TCGEN05_DEVICE static int twin() { return tcgen05::cluster_rank() ^ 1; }

  // A releasing arrival would also wait for the stores to global memory.
  TCGEN05_DEVICE static void release_own_shared_memory() {
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
  }

  TCGEN05_DEVICE static void store_in_twin(const float* values, float4& slot,
                                           tcgen05::RemoteMbarrier sent) {
    std::uint32_t remote = 0;
    asm("mapa.shared::cluster.u32 %0, %1, %2;"
        : "=r"(remote)
        : "r"(tcgen05::smem_address(&slot)), "r"(twin()));
    asm volatile(
        "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];"
        :
        : "r"(remote), "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]),
          "r"(sent.address)
        : "memory");
  }

  float4 inbox_[kValues / 4][tcgen05::kWarpThreads];
  tcgen05::Ring<1> ring_;  // `full` is about this inbox, and `empty` about the twin's.
};

}  // namespace fmha::detail::sm90
