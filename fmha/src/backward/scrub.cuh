#pragma once

#include <tcgen05/fence.cuh>
#include <tcgen05/mbarrier.cuh>

#include "backward/elements.cuh"

namespace fmha::detail::backward {

/// Loads operands, and where asked zeroes what is not finite in them. A weight of 0 would not keep
/// padding's NaN out of the sums. A NaN that is no padding still shows, since it has made the terms
/// of its rows NaN.
template <class Element>
class Scrubber {
 public:
  TCGEN05_DEVICE explicit Scrubber(tcgen05::Mbarrier& loaded) : loaded_(loaded) {}

  /// `copy(barrier)` starts the copies that fill `tiles`, and `full` gets one arrival. Called by a
  /// whole warp.
  TCGEN05_DEVICE void fill(auto& tiles, tcgen05::Mbarrier& full, bool scrubs, const auto& copy) {
    __syncwarp();
    if (tcgen05::elect_one()) {
      tcgen05::Mbarrier& loaded = scrubs ? loaded_ : full;
      loaded.arrive_expect(sizeof tiles);
      copy(loaded);
    }
    __syncwarp();
    if (!scrubs) [[likely]]
      return;
    loaded_.wait(count_++ % 2);
    auto* pieces = reinterpret_cast<uint4*>(&tiles);
#pragma unroll 1
    for (unsigned i = tcgen05::lane_index(); i < sizeof tiles / sizeof(uint4);
         i += tcgen05::kWarpThreads)
      pieces[i] = finite_part<Element>(pieces[i]);
    tcgen05::fence_proxy_async();
    __syncwarp();
    full.arrive_if(tcgen05::lane_index() == 0);
  }

 private:
  tcgen05::Mbarrier& loaded_;
  unsigned count_ = 0;
};

}  // namespace fmha::detail::backward
