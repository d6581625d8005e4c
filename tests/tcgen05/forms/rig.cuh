// Runs a form between given contents of shared and tensor memory, and brings tensor memory back.
#pragma once

#include <utility>

#include <tcgen05/tcgen05.cuh>

#include "memories.hpp"
#include "support/device_buffer.hpp"

namespace forms {

using namespace tcgen05;

struct Place {
  Address tmem;
  std::uint32_t smem;
  Mbarrier& done;

  [[nodiscard]] __device__ Address own_lanes() const {
    return tmem.offset(warp_index() * kWarpThreads, 0);
  }

  // One thread of the CTA or the pair calls `issue`, and all wait for what it issued.
  template <CtaGroup kGroup>
  __device__ void issue_and_wait(const auto& issue) const {
    if (cluster_rank() == 0 && warp_index() == 0 && elect_one()) {
      issue();
      kGroup == CtaGroup::two ? commit<kGroup>(done, CtaMask{0b11}) : commit<kGroup>(done);
    }
    done.wait<Scope::cluster>(0);
    __syncwarp();
  }
};

template <CtaGroup kGroup, class Action>
__global__ void __cluster_dims__(static_cast<int>(kGroup)) __launch_bounds__(kTmemLanes)
    rig(const uint4* smem_image, uint4* tmem_image, int columns, const Action action) {
  __shared__ alignas(1024) uint4 smem[kSmemBytes / 16];
  __shared__ Mbarrier done;
  __shared__ Address tmem;
  for (auto i = threadIdx.x; i < kSmemBytes / 16; i += kTmemLanes)
    smem[i] = smem_image[blockIdx.x * kSmemBytes / 16 + i];
  fence_proxy_async();
  if (threadIdx.x == 0) init_barriers(1, done);
  __syncwarp();
  sync_cluster();
  if (warp_index() == 0) alloc<kGroup>(tmem, columns), relinquish_alloc_permit<kGroup>();
  sync_cluster();

  const Place place{.tmem = tmem, .smem = smem_offset(smem), .done = done};
  uint4* const row = tmem_image + (blockIdx.x * kTmemLanes + threadIdx.x) * columns / 4;
  for (int i = 0; i < columns / 4; ++i) {
    const uint4 cells = row[i];
    st(place.own_lanes().offset(0, 4 * i), {cells.x, cells.y, cells.z, cells.w});
  }
  wait_st();
  sync_cluster();
  action(place);
  sync_cluster();
  for (int i = 0; i < columns / 4; ++i) {
    std::uint32_t cells[4];
    ld(cells, place.own_lanes().offset(0, 4 * i));
    wait_ld(cells);
    row[i] = {cells[0], cells[1], cells[2], cells[3]};
  }
  sync_cluster();
  if (warp_index() == 0) dealloc<kGroup>(place.tmem, columns);
}

template <CtaGroup kGroup>
void run_in_rig(Memories& memories, const auto& action) {
  const support::DeviceBuffer<std::uint32_t> smem(memories.smem);
  const support::DeviceBuffer<std::uint32_t> tmem(memories.tmem);
  rig<kGroup><<<memories.ctas, kTmemLanes>>>(reinterpret_cast<const uint4*>(smem.data()),
                                             reinterpret_cast<uint4*>(tmem.data()),
                                             memories.columns, action);
  memories.tmem = tmem.download();
}

template <class Action, int... kIndices>
__device__ void dispatch(int index, const Action& action,
                         std::integer_sequence<int, kIndices...> /*all*/) {
  [[maybe_unused]] const bool found[] = {
      (index == kIndices && (action.template form<kIndices>(), true))...};
}

// Calls `action.form<index>()`.
template <int kCount>
__device__ void dispatch(int index, const auto& action) {
  dispatch(index, action, std::make_integer_sequence<int, kCount>{});
}

}  // namespace forms
