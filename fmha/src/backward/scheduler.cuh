#pragma once

#include "backward/scrub.cuh"
#include "backward/storage.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::backward {

/// The warp that takes work tiles, loads their stationary operands, and lists their steps for the
/// loader.
template <class K>
class Scheduler {
 public:
  TCGEN05_DEVICE Scheduler(const PassParams& params, CommonStorage<K>& storage)
      : params_(params), storage_(storage), scrubber_(storage.stationary_to_scrub) {}

  TCGEN05_DEVICE void run() {
    wait_for_previous_kernel();
    const Problem& problem = params_.problem;
    const auto launch = static_cast<int>(params_.launch);
    const int count = problem.lists[launch].ids != nullptr
                          ? problem.control->listed[launch] * params_.splits
                          : params_.work_tiles;
    // Every ticket comes from the counter, so the CTAs of all earlier ones have started.
    const auto take_ticket = [&] {
      return __shfl_sync(~0U, is_leader() ? atomicAdd(&problem.control->taken[launch], 1) : 0, 0);
    };
    for (int ticket = 0; count > 0 && (ticket = take_ticket()) < count;) schedule(ticket);
    WorkTile& work = claim(storage_.work, storage_.work_ring, work_at_);
    StepList& list = claim(storage_.lists, storage_.list_ring, list_at_);
    if (is_leader()) work.rows = list.count = 0;
    publish(storage_.work_ring, work_at_);
    publish(storage_.list_ring, list_at_);
  }

 private:
  TCGEN05_DEVICE static bool is_leader() { return tcgen05::lane_index() == 0; }

  TCGEN05_DEVICE static auto& claim(auto& stages, const auto& ring, auto at) {
    ring.wait_empty(at);
    __syncwarp();
    return stages[at.stage()];
  }

  TCGEN05_DEVICE static void publish(auto& ring, auto& at) {
    __syncwarp();
    ring.full(at).arrive_if(is_leader());
    ++at;
  }

  TCGEN05_DEVICE void schedule(int ticket) {
    WorkTile& work = claim(storage_.work, storage_.work_ring, work_at_);
    if (is_leader()) work = work_tile<K::kByKeys>(params_, ticket);
    __syncwarp();
    if (work.rows == 0) return;
    Steps<K::kByKeys, K::kStepRows> steps(params_, work);
    Step own;
    unsigned lanes = steps.next(own);
    if (is_leader()) work.has_steps = lanes != 0;
    publish(storage_.work_ring, work_at_);
    if (lanes == 0) return;

    for (bool is_first = true; lanes != 0; is_first = false) {
      StepList& list = claim(storage_.lists, storage_.list_ring, list_at_);
      const int place = __popc(lanes & ((1U << tcgen05::lane_index()) - 1));
      const int count = __popc(lanes);
      Step listed = own;
      lanes = steps.next(own);
      listed.is_last = lanes == 0 && place == count - 1;
      if (listed.kind != StepKind::hidden) list.steps[place] = listed;
      if (is_leader()) {
        list.count = count;
        list.span = K::kByKeys ? work.queries : work.keys;
        list.tile = work.index;
        list.is_reversed = work.is_reversed;
        list.kv_head = work.head / params_.problem.group();
      }
      publish(storage_.list_ring, list_at_);
      if (is_first) load_stationary(work);
    }
    // A work tile that is taken too soon may fall to a CTA that turns out to be the last to finish.
    storage_.nearly_loaded.wait(tiles_++ % 2);
  }

  TCGEN05_DEVICE void load_stationary(const WorkTile& work) {
    const Span& span = K::kByKeys ? work.keys : work.queries;
    auto& operands = claim(storage_.stationary, storage_.stationary_ring, stationary_at_);
    bool scrubs = false;
    if constexpr (K::kIsFused) {  // There dS multiplies the stationary keys too.
      const bool* flags = params_.problem.keys_need_scrubbing + std::int64_t{work.id} * kTileBlocks;
      scrubs = flags[0] || flags[1];
    }
    const auto copy = [&](tcgen05::Mbarrier& loaded) {
#pragma unroll 1
      for (int i = 0; i < K::kStationaryOperands * K::kParts; ++i) {
        const int row = work.first_row() + i % K::kParts * (kTileRows / K::kParts);
        layout::load(operands[i / K::kParts][i % K::kParts], params_.stationary[i / K::kParts],
                     loaded, tcgen05::Coordinates{0, span.first + row, work.head, span.batch});
      }
    };
    scrubber_.fill(operands, storage_.stationary_ring.full(stationary_at_), scrubs, copy);
    ++stationary_at_;
  }

  const PassParams& params_;
  CommonStorage<K>& storage_;
  tcgen05::RingCursor<kWorkStages> work_at_;
  tcgen05::RingCursor<kListStages> list_at_;
  tcgen05::RingCursor<K::kStationaryStages> stationary_at_;
  Scrubber<typename K::Element> scrubber_;
  unsigned tiles_ = 0;
};

}  // namespace fmha::detail::backward
