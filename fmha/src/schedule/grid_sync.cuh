#pragma once

#include <cuda/atomic>

#include "problem/call.hpp"
#include "problem/cuda_status.hpp"
#include "schedule/grid_gate.hpp"

namespace fmha::detail {

static __device__ GridGate grid_gates[kGridGates];

/// Grid-wide set-up and a last barrier, so that one launch can plan a batch, run it and combine its
/// splits. Each further launch would cost the host more than all else in a call.
///
///   claim()   The first CTA to come gets true, and does the set-up.
///   enter()   Every CTA waits here until that one has entered.
///   finish()  A barrier among the CTAs that get here after all have entered.
///
/// No CTA ever waits for one that has not started, which may need the SM that it is holding. One
/// thread calls for each CTA. This object is a kernel parameter. A grid has under 65,536 CTAs.
class GridSync {
 public:
  /// Among the CTAs that stay for the last barrier. One that leaves early has a `count` of 0.
  struct Rank {
    int index;
    int count;
  };

  void reserve(WorkspaceArena& workspace, bool is_needed) {
    state_ = workspace.take<State>(is_needed ? 1 : 0);
  }

  /// Comes last before the launch.
  Status prepare(const void* workspace, cudaStream_t stream) {
    if (state_ == nullptr) return {};
    gate_index_ = gate_of_workspace(workspace);
    if (gate_index_ >= 0) return {};
    return cuda_status(cudaMemsetAsync(&state_->spare_gate, 0, sizeof(GridGate), stream),
                       "clear the workspace");
  }

  [[nodiscard]] TCGEN05_DEVICE bool is_in_use() const { return state_ != nullptr; }

  [[nodiscard]] TCGEN05_DEVICE bool claim() const {
    return atomic(gate().claimed).exchange(1, cuda::memory_order_relaxed) == 0;
  }

  /// Afterwards the caller sees what the first CTA wrote before it entered.
  TCGEN05_DEVICE void enter(bool is_first) const {
    GridGate& own_gate = gate();
    if (is_first) {
      state_->arrivals = 0;
      state_->tickets = 0;
      atomic(own_gate.opened).store(1, cuda::memory_order_release);
    }
    while (atomic(own_gate.opened).load(cuda::memory_order_acquire) == 0) {
    }
    const std::uint64_t before =
        atomic(state_->arrivals).fetch_add(kEntry, cuda::memory_order_acq_rel);
    if (entered(before) < ctas() - 1) return;
    // This CTA has yet to finish, so whoever sees that all have finished sees this count too.
    atomic(state_->arrivals).fetch_add(finished(before) * kEarlyLeaver, cuda::memory_order_relaxed);
    own_gate = {};
  }

  /// Counts from 0 over all the CTAs that have entered.
  [[nodiscard]] TCGEN05_DEVICE int take_ticket() const { return atomicAdd(&state_->tickets, 1); }

  /// If all CTAs have entered, waits until all have finished, and then sees what they wrote.
  [[nodiscard]] TCGEN05_DEVICE Rank finish() const {
    const auto arrivals = atomic(state_->arrivals);
    const std::uint64_t before = arrivals.fetch_add(1, cuda::memory_order_acq_rel);
    if (entered(before) < ctas()) return {.index = 0, .count = 0};
    std::uint64_t now = before + 1;
    while (finished(now) < ctas()) now = arrivals.load(cuda::memory_order_acquire);
    return {.index = finished(before) - early_leavers(now), .count = ctas() - early_leavers(now)};
  }

 private:
  struct State {
    // Three counts of CTAs, which one trip to L2 then brings: those that have finished, those that
    // have entered, and those that finished before the last had entered.
    std::uint64_t arrivals;
    int tickets;
    GridGate spare_gate;  // For when the library's own are used up.
  };
  static constexpr std::uint64_t kEntry = std::uint64_t{1} << 16;
  static constexpr std::uint64_t kEarlyLeaver = kEntry * kEntry;

  template <class T>
  TCGEN05_DEVICE static cuda::atomic_ref<T, cuda::thread_scope_device> atomic(T& word) {
    return cuda::atomic_ref<T, cuda::thread_scope_device>(word);
  }
  TCGEN05_DEVICE static int ctas() { return static_cast<int>(gridDim.x); }
  TCGEN05_DEVICE static int entered(std::uint64_t arrivals) {
    return static_cast<int>(arrivals / kEntry % kEntry);
  }
  TCGEN05_DEVICE static int early_leavers(std::uint64_t arrivals) {
    return static_cast<int>(arrivals / kEarlyLeaver);
  }
  TCGEN05_DEVICE static int finished(std::uint64_t arrivals) {
    return static_cast<int>(arrivals % kEntry);
  }
  [[nodiscard]] TCGEN05_DEVICE GridGate& gate() const {
    return gate_index_ >= 0 ? grid_gates[gate_index_] : state_->spare_gate;
  }

  State* state_ = nullptr;
  int gate_index_ = -1;
};

}  // namespace fmha::detail
