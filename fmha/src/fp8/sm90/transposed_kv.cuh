#pragma once

#include <cuda/cmath>

#include "fp8/sm90/transposer.cuh"
#include "load/contiguous_kv.cuh"
#include "schedule/static_scheduler.cuh"

// In a dense batch, every work tile of a head would transpose the same blocks of V again, which
// takes a tenth of the kernel's time. So a kernel of its own does it once, into the workspace.
// There each block lies just as it will in shared memory.
namespace fmha::detail::fp8 {

template <int kKeys, int kChannels>
struct TransposedBlocks {
  int heads;
  int per_head;

  static TransposedBlocks of(const Shape& v) {
    return {.heads = static_cast<int>(v.heads),
            .per_head = cuda::ceil_div(static_cast<int>(v.seq), kKeys)};
  }

  /// Of a block's first byte.
  [[nodiscard]] TCGEN05_HOST_DEVICE std::int64_t offset(std::int64_t batch, int head,
                                                        int block) const {
    return ((batch * heads + head) * per_head + block) * kKeys * kChannels;
  }
};

/// The KvSource that reads them.
template <class Config>
class TransposedKv : public ContiguousKv<AsLoaded<Config>> {
  using Blocks = TransposedBlocks<Config::kKeyTile, Config::kValueSlice>;
  using Untransposed = ContiguousKv<AsLoaded<Config>>;

 public:
  Status prepare(const Call& call) {
    workspace_ = static_cast<const std::byte*>(call.arguments.workspace.data);
    blocks_ = Blocks::of(call.arguments.v.shape);
    return Untransposed::prepare(call);
  }

  template <Operand kOperand>
  TCGEN05_DEVICE void load(const auto& work, int block, auto& tile, tcgen05::Mbarrier& loaded,
                           const auto& wait_for_tile) const {
    if constexpr (kOperand == Operand::k) {
      Untransposed::template load<kOperand>(work, block, tile, loaded, wait_for_tile);
    } else {
      wait_for_tile();
      loaded.arrive_expect(sizeof tile);
      tcgen05::bulk_load(&tile, workspace_ + blocks_.offset(work.sequence(), work.kv_head(), block),
                         sizeof tile, loaded);
    }
  }

 private:
  const std::byte* workspace_;
  Blocks blocks_;
};

/// A CTA for each square of 128 keys by 128 channels.
template <class Transposition>
__global__ void __launch_bounds__(tcgen05::kWarpgroupThreads)
    transpose_values(const __grid_constant__ Transposition job) {
  job.run(tcgen05::shared_memory<typename Transposition::Storage>());
}

template <int kKeys, int kChannels>
struct Transposition {
  static constexpr int kSide = 128;
  static constexpr int kSquares = kKeys * kChannels / (kSide * kSide);  // In a block.
  using Block = ValueBlock<kSide, kSide>;
  struct Storage {
    typename Block::Loaded loaded;
    typename Block::Transposed transposed;
    tcgen05::Mbarrier landed;
  };

  CUtensorMap v;
  std::byte* workspace;
  TransposedBlocks<kKeys, kChannels> blocks;

  TCGEN05_DEVICE void run(Storage& storage) const {
    // Heads go fastest, as they mostly do in memory.
    const int head = static_cast<int>(blockIdx.x) % blocks.heads;
    const int square = static_cast<int>(blockIdx.x) / blocks.heads % kSquares;
    const int block = static_cast<int>(blockIdx.x) / blocks.heads / kSquares % blocks.per_head;
    const int batch = static_cast<int>(blockIdx.x) / blocks.heads / kSquares / blocks.per_head;
    if (threadIdx.x == 0) {
      storage.landed.init(1);
      tcgen05::fence_mbarrier_init();
      wait_for_previous_kernel();
      storage.landed.arrive_expect(sizeof storage.loaded);
      layout::load(storage.loaded, v, storage.landed,
                   tcgen05::Coordinates{square * kSide % kChannels,
                                        block * kKeys + square * kSide % kKeys, head, batch});
    }
    __syncthreads();
    storage.landed.wait(0);
    Block::transpose(storage.loaded, storage.transposed);
    tcgen05::fence_proxy_async();
    __syncthreads();
    if (threadIdx.x != 0) return;
    tcgen05::bulk_store(
        workspace + blocks.offset(batch, head, block) + square * sizeof storage.transposed,
        &storage.transposed, sizeof storage.transposed);
    tcgen05::bulk_commit_group();
    tcgen05::bulk_wait_group();
  }
};

/// The static scheduler, which also plans the workspace and enqueues that kernel.
template <class Config>
class TransposingScheduler : public StaticScheduler<Config> {
  using Blocks = TransposedBlocks<Config::kKeyTile, Config::kValueSlice>;
  using Job = Transposition<Config::kKeyTile, Config::kValueSlice>;

 public:
  Status plan(const Call& call, WorkspaceArena& workspace) {
    const Shape& v = call.arguments.v.shape;
    if (1.0 * v.batch * v.heads * Blocks::of(v).per_head * Job::kSquares > kMaxCount)
      return {Status::Code::unsupported, "v has more than 2^30 blocks; divide the batch"};
    workspace.take<std::byte>(Blocks::of(v).offset(v.batch, 0, 0));
    return StaticScheduler<Config>::plan(call, workspace);
  }

  Status prepare(const Call& call) {
    const Input& v = call.arguments.v;
    Job job{.v = {},
            .workspace = static_cast<std::byte*>(call.arguments.workspace.data),
            .blocks = Blocks::of(v.shape)};
    if (Status status = encode_kv_map(Job::Block::Loaded::kShape, v, Job::kSide, job.v);
        !status.ok())
      return status;
    return tcgen05::launch(transpose_values<Job>,
                           {.grid = static_cast<unsigned>(v.shape.batch * v.shape.heads *
                                                          job.blocks.per_head * Job::kSquares),
                            .block = tcgen05::kWarpgroupThreads,
                            .shared_bytes = sizeof(typename Job::Storage),
                            .dependent = true,
                            .stream = call.stream},
                           job);
  }
};

}  // namespace fmha::detail::fp8
