#pragma once

#include "backward/storage.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::backward {

/// The warp that takes work tiles, loads their stationary operands, and lists their steps for the
/// loaders.
template <class K>
class Scheduler {
 public:
  TCGEN05_DEVICE Scheduler(const PassParams& params, CommonStorage<K>& storage)
      : params_(params), storage_(storage) {}

  TCGEN05_DEVICE void run() {
    wait_for_previous_kernel();
    const Problem& problem = params_.problem;
    const bool repeats = params_.launch == Launch::queries_again;
    const int count = repeats ? problem.control->repeats : params_.work_tiles;
    for (int index = static_cast<int>(blockIdx.x); index < count; index = take_index())
      schedule(repeats ? problem.repeat_list[index] : index);
    WorkTile& work = claim(storage_.work, storage_.work_ring, work_at_);
    StepList& list = claim(storage_.lists, storage_.list_ring, list_at_);
    if (is_leader()) work.rows = list.count = 0;
    publish(storage_.work_ring, work_at_);
    publish(storage_.list_ring, list_at_);
  }

 private:
  TCGEN05_DEVICE static bool is_leader() { return tcgen05::lane_index() == 0; }

  [[nodiscard]] TCGEN05_DEVICE int take_index() const {
    int* taken = &params_.problem.control->taken[static_cast<int>(params_.launch)];
    return static_cast<int>(gridDim.x) + __shfl_sync(~0U, is_leader() ? atomicAdd(taken, 1) : 0, 0);
  }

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
    tcgen05::Mbarrier& loaded = storage_.stationary_ring.full(stationary_at_);
    ++stationary_at_;
    if (tcgen05::elect_one()) {
      loaded.arrive_expect(sizeof operands);
#pragma unroll 1
      for (int i = 0; i < K::kStationaryOperands * K::kParts; ++i) {
        const int row = work.first_row() + i % K::kParts * (kTileRows / K::kParts);
        layout::load(operands[i / K::kParts][i % K::kParts], params_.stationary[i / K::kParts],
                     loaded, tcgen05::Coordinates{0, span.first + row, work.head, span.batch});
      }
    }
    __syncwarp();
  }

  const PassParams& params_;
  CommonStorage<K>& storage_;
  tcgen05::RingCursor<kWorkStages> work_at_;
  tcgen05::RingCursor<kListStages> list_at_;
  tcgen05::RingCursor<K::kStationaryStages> stationary_at_;
  unsigned tiles_ = 0;
};

}  // namespace fmha::detail::backward
