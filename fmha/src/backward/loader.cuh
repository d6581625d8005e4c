#pragma once

#include "backward/scrub.cuh"
#include "backward/storage.cuh"

namespace fmha::detail::backward {

/// The warp that loads the streamed operands. With the first come the step and its terms.
template <class K>
class Loader {
 public:
  TCGEN05_DEVICE Loader(const PassParams& params, CommonStorage<K>& storage)
      : params_(params), storage_(storage), scrubber_(storage.streamed_to_scrub) {}

  TCGEN05_DEVICE void run() {
    for (tcgen05::RingCursor<kListStages> at;; ++at) {
      storage_.list_ring.wait_full(at);
      const StepList& list = storage_.lists[at.stage()];
      const int count = list.count;
      if (count == 0) return;
      // About as many steps as the scheduler needs to find the next work tile.
      constexpr int kNotice = 256 * 64 / (K::kWidth * K::kStepRows);
      const int notice = list.steps[count - 1].is_last ? max(count - kNotice, 0) : -1;
#pragma unroll 1
      for (int i = 0; i < count; ++i) {
        storage_.nearly_loaded.arrive_if(i == notice && tcgen05::lane_index() == 0);
        load(list, list.steps[i]);
      }
      storage_.list_ring.empty(at).arrive_if(tcgen05::lane_index() == 0);
    }
  }

 private:
  TCGEN05_DEVICE void load(const StepList& list, Step step) {
    const tcgen05::Coordinates origin{0, list.span.first + step.first,
                                      K::kByKeys ? step.head : list.kv_head, list.span.batch};
    const auto fill = [&](auto& tile, const CUtensorMap& map, tcgen05::Mbarrier& full) {
      scrubber_.fill(tile, full, step.needs_scrubbing,
                     [&](tcgen05::Mbarrier& loaded) { layout::load(tile, map, loaded, origin); });
    };
    tcgen05::Mbarrier& full = storage_.first_ring.full(first_at_);
    storage_.first_ring.wait_empty(first_at_);
    fill(storage_.first[first_at_.stage()], params_.streamed[0], full);
    if (tcgen05::elect_one()) {
      storage_.steps[first_at_.stage()] = step;
      if constexpr (K::kByKeys) {
        const Problem& problem = params_.problem;
        const auto block = problem.queries.block(list.span, step.head, step.first / kBlockRows);
        auto& terms = storage_.terms[first_at_.stage()];
        full.arrive_expect(sizeof terms);
        tcgen05::bulk_load(terms, problem.terms + block, sizeof terms, full);
      } else {
        full.arrive();
      }
    }
    storage_.second_ring.wait_empty(second_at_);
    fill(storage_.second[second_at_.stage()], params_.streamed[1],
         storage_.second_ring.full(second_at_));
    ++first_at_;
    ++second_at_;
  }

  const PassParams& params_;
  CommonStorage<K>& storage_;
  Scrubber<typename K::Element> scrubber_;
  tcgen05::RingCursor<K::kFirstStages> first_at_;
  tcgen05::RingCursor<K::kSecondStages> second_at_;
};

}  // namespace fmha::detail::backward
