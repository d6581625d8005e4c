#pragma once

#include "backward/elements.cuh"
#include "backward/scheduler.cuh"

namespace fmha::detail::backward {

/// The warp that loads one streamed operand. With the first come the step and its terms.
template <class K, bool kIsFirst>
class Loader {
  using Streamed = typename K::Streamed;
  static constexpr int kStages = kIsFirst ? K::kFirstStages : K::kSecondStages;

 public:
  TCGEN05_DEVICE Loader(const PassParams& params, CommonStorage<K>& storage, Streamed* tiles,
                        tcgen05::Ring<kStages>& ring)
      : params_(params), storage_(storage), tiles_(tiles), ring_(ring) {}

  TCGEN05_DEVICE void run() {
    for (tcgen05::RingCursor<kListStages> at;; ++at) {
      storage_.list_ring.wait_full(at);
      const StepList& list = storage_.lists[at.stage()];
      const int count = list.count;
      if (count == 0) return;
      // About as many steps as the scheduler needs to find the next work tile.
      constexpr int kNotice = 512 * 64 / (K::kWidth * K::kStepRows);
      const int notice = list.steps[count - 1].is_last ? max(count - kNotice, 0) : -1;
#pragma unroll 1
      for (int i = 0; i < count; ++i, ++at_) {
        if (kIsFirst) storage_.nearly_loaded.arrive_if(i == notice && tcgen05::lane_index() == 0);
        load(list, list.steps[i]);
      }
      storage_.list_ring.empty(at).arrive_if(tcgen05::lane_index() == 0);
    }
  }

 private:
  TCGEN05_DEVICE void load(const StepList& list, Step step) {
    const tcgen05::Coordinates origin{0, list.span.first + step.first,
                                      K::kByKeys ? step.head : list.kv_head, list.span.batch};
    Streamed& tile = tiles_[at_.stage()];
    tcgen05::Mbarrier& full = ring_.full(at_);
    tcgen05::Mbarrier& loaded = step.needs_scrubbing ? storage_.loaded_to_scrub[kIsFirst] : full;
    ring_.wait_empty(at_);
    if (tcgen05::elect_one()) {
      if constexpr (kIsFirst) storage_.steps[at_.stage()] = step;
      if constexpr (kIsFirst && K::kByKeys) {
        const Problem& problem = params_.problem;
        const auto block = problem.queries.block(list.span, step.head, step.first / kBlockRows);
        auto& terms = storage_.terms[at_.stage()];
        full.expect(sizeof terms);
        tcgen05::bulk_load(terms, problem.terms + block, sizeof terms, full);
      }
      loaded.arrive_expect(sizeof tile);
      layout::load(tile, params_.streamed[kIsFirst ? 0 : 1], loaded, origin);
    }
    __syncwarp();
    if (step.needs_scrubbing) [[unlikely]] {
      loaded.wait(scrubbed_++ % 2);
      scrub(tile);
      full.arrive_if(tcgen05::lane_index() == 0);
    }
  }

  // A weight of 0 would not keep padding's NaN out of the sums. A NaN that is no padding still
  // shows, since it has made the terms of its rows NaN.
  TCGEN05_DEVICE static void scrub(Streamed& tile) {
    auto* pieces = static_cast<uint4*>(tile.panel(0));
#pragma unroll 1
    for (unsigned i = tcgen05::lane_index(); i < sizeof tile / sizeof(uint4);
         i += tcgen05::kWarpThreads)
      pieces[i] = finite_part<typename K::Element>(pieces[i]);
    tcgen05::fence_proxy_async();
    __syncwarp();
  }

  const PassParams& params_;
  CommonStorage<K>& storage_;
  Streamed* tiles_;
  tcgen05::Ring<kStages>& ring_;
  tcgen05::RingCursor<kStages> at_;
  unsigned scrubbed_ = 0;
};

inline constexpr int kProducerWarps = 3;

/// Runs the role of one of the producers' warps.
template <class K>
TCGEN05_DEVICE void produce(int warp, const PassParams& params, CommonStorage<K>& storage) {
  if (warp == 0) {
    Scheduler<K>(params, storage).run();
  } else if (warp == 1) {
    Loader<K, true>(params, storage, storage.first, storage.first_ring).run();
  } else if (warp == 2) {
    Loader<K, false>(params, storage, storage.second, storage.second_ring).run();
  }
}

}  // namespace fmha::detail::backward
