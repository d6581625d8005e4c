#pragma once

#include <cuda/atomic>
#include <cuda/cmath>

#include "fp8/sm90/transposer.cuh"
#include "problem/divisor.hpp"

// Transposes all of a dense batch's V into the workspace. transposed_kv.cuh says when.
namespace fmha::detail::fp8 {

/// V in the workspace, in squares of 128 keys by 128 channels. A block is neighbouring squares, and
/// lies just as it will in shared memory. Heads count through the whole batch.
template <int kKeys, int kChannels>
struct TransposedValues {
  static constexpr int kSide = 128;
  static constexpr int kSquaresPerBlock = kKeys * kChannels / (kSide * kSide);

  std::byte* squares;
  int* missing;      // For each head, how many of its squares have yet to be written.
  int* next_square;  // The first that no warp has claimed.
  int heads;
  Divisor heads_per_sequence;
  Divisor squares_per_head;

  static int squares_in_head(const Shape& v) {
    return cuda::ceil_div(static_cast<int>(v.seq), kKeys) * kSquaresPerBlock;
  }

  static TransposedValues in(WorkspaceArena& workspace, const Shape& v) {
    const std::int64_t heads = v.batch * v.heads;
    return {.squares = workspace.take<std::byte>(heads * squares_in_head(v) * kSide * kSide),
            .missing = workspace.take<int>(heads),
            .next_square = workspace.take<int>(1),
            .heads = static_cast<int>(heads),
            .heads_per_sequence = Divisor(static_cast<int>(v.heads)),
            .squares_per_head = Divisor(squares_in_head(v))};
  }

  [[nodiscard]] TCGEN05_HOST_DEVICE int first_square(int head) const {
    return head * squares_per_head.value();
  }
  [[nodiscard]] TCGEN05_DEVICE std::byte* address_of(int square) const {
    return squares + std::int64_t{square} * kSide * kSide;
  }

  /// Comes after the calling thread has waited for its bulk store of the square.
  TCGEN05_DEVICE void report_written(int square) const {
    tcgen05::fence_proxy_async_all();
    missing_in(squares_per_head.divide(square).quotient).fetch_sub(1, cuda::memory_order_release);
  }

  /// Afterwards the calling thread's bulk loads see all of the head.
  TCGEN05_DEVICE void await_head(int head) const {
    while (missing_in(head).load(cuda::memory_order_acquire) != 0) {
    }
    tcgen05::fence_proxy_async_all();
  }

 private:
  [[nodiscard]] TCGEN05_DEVICE auto missing_in(int head) const {
    return cuda::atomic_ref<int, cuda::thread_scope_device>(missing[head]);
  }
};

/// A kernel's parameter. The first heads have a kernel of their own, and the others go to any warps
/// of a later kernel that ask for work.
template <int kKeys, int kChannels>
struct Transposition {
  using Values = TransposedValues<kKeys, kChannels>;
  static constexpr int kSide = Values::kSide;
  using Square = ValueBlock<kSide, kSide>;

  struct Storage {
    typename Square::Loaded loaded;
    typename Square::Transposed transposed;
    tcgen05::Mbarrier landed;

    TCGEN05_DEVICE void init() { landed.init(1); }
  };

  CUtensorMap v;
  Values values;
  int first_heads;

  /// Called by a grid with a warpgroup for each square of the first heads.
  TCGEN05_DEVICE void run_first_heads(Storage& storage) const {
    const int thread = static_cast<int>(threadIdx.x);
    const int cta = static_cast<int>(blockIdx.x);
    // Heads go fastest, as they mostly do in memory.
    const int square = values.first_square(cta % first_heads) + cta / first_heads;
    if (thread == 0) {
      storage.init();
      tcgen05::fence_mbarrier_init();
      wait_for_previous_kernel();
      load(square, storage);
    }
    __syncthreads();
    if (cta == 0) {
      for (int head = thread; head < values.heads; head += tcgen05::kWarpgroupThreads)
        values.missing[head] = head < first_heads ? 0 : values.squares_per_head.value();
      if (thread == 0) *values.next_square = values.first_square(first_heads);
    }
    storage.landed.wait(0);
    Square::transpose(storage.loaded, storage.transposed, thread);
    tcgen05::fence_proxy_async();
    __syncthreads();
    if (thread == 0) store(square, storage);
  }

  /// Called by a whole warp. It claims squares until none is left, so nobody ever waits for a CTA
  /// that has not started.
  TCGEN05_DEVICE void run_other_heads(Storage& storage) const {
    const int lane = tcgen05::lane_index();
    const int end = values.first_square(values.heads);
    const auto load_next = [&] {
      int square = 0;
      if (lane == 0) {
        square = atomicAdd(values.next_square, 1);
        if (square < end) load(square, storage);
      }
      return __shfl_sync(~0U, square, 0);
    };
    wait_for_previous_kernel();
    for (int square = load_next(), phase = 0; square < end; phase ^= 1) {
      storage.landed.wait(phase);
#pragma unroll 1
      for (int key = lane; key < kSide; key += tcgen05::kWarpThreads)
        Square::transpose(storage.loaded, storage.transposed, key);
      tcgen05::fence_proxy_async();
      __syncwarp();
      const int next = load_next();
      if (lane == 0) {
        store(square, storage);
        values.report_written(square);
      }
      __syncwarp();
      square = next;
    }
  }

 private:
  TCGEN05_DEVICE void load(int square, Storage& storage) const {
    constexpr int kAcross = kChannels / kSide;
    const auto [head_in_batch, in_head] = values.squares_per_head.divide(square);
    const auto [sequence, head] = values.heads_per_sequence.divide(head_in_batch);
    storage.landed.arrive_expect(sizeof storage.loaded);
    layout::load(
        storage.loaded, v, storage.landed,
        tcgen05::Coordinates{in_head % kAcross * kSide, in_head / kAcross * kSide, head, sequence});
  }

  TCGEN05_DEVICE void store(int square, const Storage& storage) const {
    tcgen05::bulk_store(values.address_of(square), &storage.transposed, sizeof storage.transposed);
    tcgen05::bulk_commit_group();
    tcgen05::bulk_wait_group();
  }
};

template <class Job>
__global__ void __launch_bounds__(tcgen05::kWarpgroupThreads)
    transpose_values(const __grid_constant__ Job job) {
  job.run_first_heads(tcgen05::shared_memory<typename Job::Storage>());
}

}  // namespace fmha::detail::fp8
