#pragma once

#include "fp8/sm90/transposition.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"

// In a dense batch, every work tile of a head would transpose the same blocks of V again, which
// takes a tenth of the kernel's time. So V is transposed once, into the workspace. That is bound by
// DRAM, which attention leaves idle, so most of it runs beside attention:
//
//   a first kernel   the heads of the first wave
//   attention                                     first wave   second wave   ...
//   its spare warps                               the other heads, in order
namespace fmha::detail::fp8 {

/// The KvSource that reads V from there.
template <class Config>
class TransposedKv : public ContiguousKv<AsLoaded<Config>> {
  using Values = TransposedValues<Config::kKeyTile, Config::kValueSlice>;
  using Untransposed = ContiguousKv<AsLoaded<Config>>;

 public:
  Status prepare(const Call& call) {
    // The scheduler has put them first.
    WorkspaceArena workspace(call.arguments.workspace.data);
    values_ = Values::in(workspace, call.arguments.v.shape);
    return Untransposed::prepare(call);
  }

  template <Operand kOperand>
  TCGEN05_DEVICE void load(const auto& work, int block, auto& tile, tcgen05::Mbarrier& loaded,
                           const auto& wait_for_tile) const {
    if constexpr (kOperand == Operand::k) {
      Untransposed::template load<kOperand>(work, block, tile, loaded, wait_for_tile);
    } else if (block * Config::kKeyTile >= work.bounds().keys) {
      // A window can lie past the last key. The workspace has no such block, but TMA gives zeros.
      Untransposed::template load<kOperand>(
          work, block, reinterpret_cast<typename AsLoaded<Config>::Values&>(tile), loaded,
          wait_for_tile);
    } else {
      const int head = work.sequence() * values_.heads_per_sequence.value() + work.kv_head();
      if (block == work.blocks().last) values_.await_head(head);
      const int square = values_.first_square(head) + block * Values::kSquaresPerBlock;
      wait_for_tile();
      loaded.arrive_expect(sizeof tile);
      tcgen05::bulk_load(&tile, values_.address_of(square), sizeof tile, loaded);
    }
  }

 private:
  Values values_;
};

/// The static scheduler, which also plans the workspace and has it filled.
template <class Config>
class TransposingScheduler : public StaticScheduler<Config> {
  using Base = StaticScheduler<Config>;
  using Job = Transposition<Config::kKeyTile, Config::kValueSlice>;

 public:
  struct Storage : Base::Storage {
    typename Job::Storage job;

    TCGEN05_DEVICE void init(int /*readers*/) { job.init(); }
  };

  Status plan(const Call& call, WorkspaceArena& workspace) {
    const Shape& v = call.arguments.v.shape;
    if (1.0 * v.batch * v.heads * Job::Values::squares_in_head(v) > kMaxCount)
      return {Status::Code::unsupported, "v has more than 2^30 blocks; divide the batch"};
    job_.values = Job::Values::in(workspace, v);
    return Base::plan(call, workspace);
  }

  Status prepare(const Call& call) {
    if (Status status =
            encode_kv_map(Job::Square::Loaded::kShape, call.arguments.v, Job::kSide, job_.v);
        !status.ok())
      return status;
    job_.first_heads = heads_of_first_wave(call.problem);
    const int squares = job_.values.first_square(job_.first_heads);
    return tcgen05::launch(transpose_values<Job>,
                           {.grid = static_cast<unsigned>(squares),
                            .block = tcgen05::kWarpgroupThreads,
                            .shared_bytes = sizeof(typename Job::Storage),
                            .dependent = true,
                            .stream = call.stream},
                           job_);
  }

  TCGEN05_DEVICE void run_spare_warp(Storage& storage) const { job_.run_other_heads(storage.job); }

 private:
  [[nodiscard]] int heads_of_first_wave(const Problem& problem) const {
    int last = 0;
    for (int cta = 0; cta < this->clusters(); ++cta) {
      const DenseTile tile = this->first_tile(cta, problem);
      last = std::max(last, tile.batch * problem.kv_heads + tile.kv_head);
    }
    return last + 1;
  }

  Job job_;
};

}  // namespace fmha::detail::fp8
