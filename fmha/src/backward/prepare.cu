#include "backward/prepare.hpp"

#include "backward/elements.cuh"
#include "backward/features.cuh"
#include "backward/tiles.cuh"
#include "epilogue/output.cuh"
#include "problem/launch.cuh"

namespace fmha::detail::backward {
namespace {

constexpr int kThreads = 128;
constexpr int kPiece = 8;  // The elements in 16 bytes.

struct Job {
  Problem problem;
  Input q;
  Input k;
  Input v;
  Input out;
  Input dout;
  const float* lse;
  const float* sinks;
  int query_blocks;
};

template <class T>
TCGEN05_DEVICE const T* row_of(const Input& tensor, TensorRow row) {
  return static_cast<const T*>(tensor.data) + offset_of(tensor.strides, row);
}

template <class Element>
TCGEN05_DEVICE uint4 load_piece(const Input& tensor, TensorRow row, int column) {
  return *reinterpret_cast<const uint4*>(row_of<Element>(tensor, row) + column);
}

// One CTA.
__global__ void __launch_bounds__(1024) cut_into_tiles(const __grid_constant__ Problem problem) {
  wait_for_previous_kernel();
  const auto thread = static_cast<int>(threadIdx.x);
  const auto threads = static_cast<int>(blockDim.x);
  std::uint32_t faults = 0;
  for (int i = thread; i < problem.sequences; i += threads) faults |= Tiler::faults_of(problem, i);
  if (faults != 0 && problem.faults != nullptr) atomicOr(problem.faults, faults);
  const bool is_faulty = __syncthreads_or(static_cast<int>(faults)) != 0;
  if (thread == 0) *problem.control = {.taken = {}, .listed = {}, .is_faulty = is_faulty};

  const Tiler tiler(problem, is_faulty);
  for (int i = thread; i < problem.queries.tile_count; i += threads)
    problem.queries.tiles[i] = tiler.tile(problem.queries, i);
  for (int i = thread; i < problem.keys.tile_count; i += threads)
    problem.keys.tiles[i] = tiler.tile(problem.keys, i);
}

// The keys that the mask, the window and the key ranges leave a query.
TCGEN05_DEVICE KeyRange range_of(const Problem& problem, const Tile& tile, int query) {
  const MaskBounds bounds = problem.mask.bounds(tile.queries.length, tile.keys.length);
  KeyRange range{bounds.first_key(query), bounds.last_key(query) + 1};
  if (problem.masks.ranges.is_given()) {
    const int2 given = *problem.masks.ranges.row<int2>(HeadOfSequence{problem, tile, 0}.row(query));
    range = {max(range.begin, given.x), min(range.end, given.y)};
  }
  return range;
}

// A block of one head, which a CTA works on. Heads come first, as they usually do in memory.
struct Block {
  Tile tile;
  int head;
  int first;           // Within its sequence.
  std::int64_t index;  // In the workspace.

  TCGEN05_DEVICE Block(const Side& side, int cta)
      : tile(side.tiles[cta / side.heads / kTileBlocks]),
        head(cta % side.heads),
        first(tile.index * kTileRows + cta / side.heads % kTileBlocks * kBlockRows),
        index(std::int64_t{head} * side.tile_count * kTileBlocks + cta / side.heads) {}

  TCGEN05_DEVICE void leave_off_list(const Problem& problem, Launch launch) const {
    int* is_listed = problem.lists[static_cast<int>(launch)].is_listed;
    if (is_listed != nullptr && index % kTileBlocks == 0 && threadIdx.x == 0)
      is_listed[index / kTileBlocks] = 0;
  }
};

// Fills in a block of queries' terms, extras and summary. Four lanes share two rows.
template <class Element>
class QueryBlock {
 public:
  TCGEN05_DEVICE QueryBlock(const Job& job, int cta)
      : job_(job),
        problem_(job.problem),
        block_(problem_.queries, cta),
        query_(block_.first + row()),
        at_(HeadOfSequence{problem_, block_.tile, block_.head}.row(query_)) {}

  TCGEN05_DEVICE void run() const {
    if (block_.tile.rows == 0) return;
    block_.leave_off_list(problem_, Launch::queries);
    block_.leave_off_list(problem_, Launch::queries_again);
    if (problem_.dq_turns != nullptr && threadIdx.x == 0) problem_.dq_turns[block_.index] = 0;
    const bool exists = query_ < block_.tile.queries.length;
    const float lse = exists ? job_.lse[problem_.lse_index(at_)] : -INFINITY;
    const float product = has_dout() ? own_product() : 0;
    KeyRange range = exists ? range_of(problem_, block_.tile, query_) : KeyRange{};
    const bool is_empty = range.begin >= range.end || isinf(lse);
    if (is_empty) range = {0, 0};

    // From here on the LSE's last place would be more than 2^-13 of a weight.
    constexpr float kHuge = 1024;
    const bool is_huge = !is_empty && fabsf(lse) >= kHuge;
    if (threadIdx.x % kLanes < 2) {
      RowTerms& terms = problem_.terms[block_.index];
      RowExtras& extras = problem_.extras[block_.index];
      const bool has_dlse = exists && problem_.dlse != nullptr;
      const bool has_sink = exists && job_.sinks != nullptr && !isinf(lse);
      // The product's NaN goes into the weights too, since scrubbing may take it out of dO.
      terms.log2_sum[row()] = is_empty ? 0 : fmaf(product, 0, is_huge ? 0 : lse * kLog2E);
      terms.delta[row()] =
          (is_empty ? 0 : product) - (has_dlse ? problem_.dlse[problem_.lse_index(at_)] : 0);
      terms.begin[row()] = range.begin;
      terms.end[row()] = range.end;
      extras.anchor[row()] = is_huge ? lse : 0;
      extras.sink_weight[row()] = has_sink ? __expf(job_.sinks[at_.head] - lse) : 0;
      extras.dropout_key[row()] =
          problem_.seed != nullptr ? dropout_key(*problem_.seed, problem_.lse_index(at_)) : 0;
    }
    summarise(range, is_huge, is_empty && has_dout() && !is_own_part_finite());
  }

 private:
  static constexpr int kLanes = 2 * kThreads / kBlockRows;

  TCGEN05_DEVICE static int row() {
    return static_cast<int>(threadIdx.x / kLanes * 2 + threadIdx.x % 2);
  }
  TCGEN05_DEVICE static int first_column() {
    return static_cast<int>(threadIdx.x % kLanes) * kPiece;
  }
  [[nodiscard]] TCGEN05_DEVICE bool has_dout() const { return job_.dout.data != nullptr; }

  // dO . O. The four lanes work on both rows, and each then takes its own.
  [[nodiscard]] TCGEN05_DEVICE float own_product() const {
    const auto own = static_cast<int>(threadIdx.x % 2);
    const TensorRow first{.batch = at_.batch, .token = at_.token - own, .head = at_.head};
    const int rows = block_.tile.queries.length - (query_ - own);
    const auto dim = static_cast<int>(job_.dout.shape.dim);
    const auto load = [&]<class Vector>(Vector none, const auto* start, const Input& tensor,
                                        int row, int column) {
      return row < rows && column < dim
                 ? *reinterpret_cast<const Vector*>(start + row * tensor.strides.seq + column)
                 : none;
    };
    const Element* dout = row_of<Element>(job_.dout, first);
    float sums[2] = {};
    if (job_.out.type == Type::fp32) {
      struct alignas(16) Floats : layout::Row<kPiece> {};
      const float* out = row_of<float>(job_.out, first);
#pragma unroll 1
      for (int column = first_column(); column < dim; column += kLanes * kPiece) {
#pragma unroll
        for (int row = 0; row < 2; ++row) {
          sums[row] += dot(unpack<Element>(load(uint4{}, dout, job_.dout, row, column)),
                           load(Floats{}, out, job_.out, row, column));
        }
      }
    } else {
      const Element* out = row_of<Element>(job_.out, first);
#pragma unroll 1
      for (int column = first_column(); column < dim; column += 2 * kLanes * kPiece) {
        uint4 pieces[4][2];  // They are all in flight together.
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          pieces[i][0] = load(uint4{}, dout, job_.dout, i % 2, column + i / 2 * kLanes * kPiece);
          pieces[i][1] = load(uint4{}, out, job_.out, i % 2, column + i / 2 * kLanes * kPiece);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i)
          sums[i % 2] += dot(unpack<Element>(pieces[i][0]), unpack<Element>(pieces[i][1]));
      }
    }
    const float totals[] = {sum_of_lanes<kLanes>(sums[0]), sum_of_lanes<kLanes>(sums[1])};
    return own == 0 ? totals[0] : totals[1];
  }

  TCGEN05_DEVICE static float dot(const layout::Row<kPiece>& a, const layout::Row<kPiece>& b) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kPiece; ++i) sum = fmaf(a[i], b[i], sum);
    return sum;
  }

  // TMA also loads the rows past the sequence's end, as far as the tensor has any.
  [[nodiscard]] TCGEN05_DEVICE bool is_own_part_finite() const {
    if (at_.token >= problem_.queries.tokens) return true;
    const auto of = [&](const Input& tensor) {
      bool all = true;
      for (int column = first_column() / (2 * kPiece) * kPiece; column < tensor.shape.dim;
           column += 2 * kPiece)
        all &= is_finite<Element>(load_piece<Element>(tensor, at_, column));
      return all;
    };
    return of(job_.q) && of(job_.dout);
  }

  TCGEN05_DEVICE void summarise(KeyRange range, bool is_huge, bool needs_scrubbing) const {
    constexpr int kWarps = kThreads / tcgen05::kWarpThreads;
    __shared__ BlockSummary of_warp[kWarps];
    const auto of_lanes = [](const BlockSummary& own) {
      return BlockSummary{
          .any = {__reduce_min_sync(~0U, own.any.begin), __reduce_max_sync(~0U, own.any.end)},
          .all = {__reduce_max_sync(~0U, own.all.begin), __reduce_min_sync(~0U, own.all.end)},
          .has_huge_rows = __any_sync(~0U, own.has_huge_rows) != 0,
          .needs_scrubbing = __any_sync(~0U, own.needs_scrubbing) != 0};
    };
    const KeyRange any = range.begin < range.end ? range : KeyRange{INT_MAX, 0};
    const BlockSummary own = of_lanes({any, range, is_huge, needs_scrubbing});
    if (tcgen05::lane_index() == 0) of_warp[threadIdx.x / tcgen05::kWarpThreads] = own;
    __syncthreads();
    if (threadIdx.x >= tcgen05::kWarpThreads) return;
    const BlockSummary whole = of_lanes(of_warp[threadIdx.x % kWarps]);
    if (threadIdx.x == 0) problem_.summaries[block_.index] = whole;
  }

  const Job& job_;
  const Problem& problem_;
  Block block_;
  int query_;
  TensorRow at_;
};

// Whether a key is sure to be no padding, which may hold numbers of any size. Where arrays may hide
// it, the nearest query must see it. Leaving out the others only makes a mean less exact.
template <class Element>
TCGEN05_DEVICE bool is_in_use(const Problem& problem, const Block& block, int key) {
  const Tile& tile = block.tile;
  if (key >= tile.keys.length || tile.queries.length == 0) return false;
  const MaskBounds bounds = problem.mask.bounds(tile.queries.length, tile.keys.length);
  if (key < bounds.first_key(0) || key >= bounds.keys) return false;
  if (!problem.masks.hides_keys) return true;

  const int extra_keys = problem.mask.is_top_left ? 0 : tile.keys.length - tile.queries.length;
  const Place at{.query = max(min(key - extra_keys, tile.queries.length - 1), 0), .key = key};
  const HeadOfSequence of{problem, tile, block.head * problem.group()};
  const KeyRange range = range_of(problem, tile, at.query);
  bool is_seen = key >= range.begin && key < range.end && of.is_left(at);
  // Many callers hide a key by a large negative bias.
  constexpr float kLeastBias = -1000;
  of.with_bias_type<Element>(
      [&]<class Stored>(Stored) { is_seen &= of.bias<Stored>(at) > kLeastBias; });
  return is_seen;
}

// Adds up a block's keys, and finds whether what the passes multiply by a weight is finite: K for
// dQ, or V for the output.
template <class Element>
TCGEN05_DEVICE void sum_key_block(const Job& job, int cta) {
  __shared__ float partial[kThreads * kPiece];
  __shared__ bool is_used[kBlockRows];
  const Problem& problem = job.problem;
  const Block block(problem.keys, cta);
  if (block.tile.rows == 0) return;
  block.leave_off_list(problem, Launch::keys);
  const auto thread = static_cast<int>(threadIdx.x);
  if (thread < kBlockRows)
    is_used[thread] = is_in_use<Element>(problem, block, block.first + thread);
  const int count = __syncthreads_count(thread < kBlockRows && is_used[thread] ? 1 : 0);

  const Input& tensor = job.dout.data != nullptr ? job.k : job.v;
  const int pieces = problem.width / kPiece;
  const int column = thread % pieces * kPiece;
  layout::Row<kPiece> sums{};
  bool all_are_finite = true;
  const TensorRow first{.batch = block.tile.keys.batch,
                        .token = block.tile.keys.first + block.first,
                        .head = block.head};
  const int rows = column < tensor.shape.dim ? problem.keys.tokens - first.token : 0;
  const Element* start = row_of<Element>(tensor, first) + column;
  const auto load = [&](int row) {
    return row < rows ? *reinterpret_cast<const uint4*>(start + row * tensor.strides.seq) : uint4{};
  };
  const auto add = [&](uint4 piece, int row) {
    all_are_finite &= is_finite<Element>(piece);
    const layout::Row<kPiece> values = unpack<Element>(piece);
    // Larger ones could make the running sums overflow.
    const float limit = is_used[row] ? 0x1p90F : 0;
#pragma unroll
    for (int i = 0; i < kPiece; ++i) sums[i] += fabsf(values[i]) < limit ? values[i] : 0;
  };
  constexpr int kInFlight = 4;
  constexpr int kApart = kBlockRows / kInFlight;
#pragma unroll 1
  for (int row = thread / pieces; row < kApart; row += kThreads / pieces) {
    uint4 loaded[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) loaded[i] = load(row + i * kApart);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) add(loaded[i], row + i * kApart);
  }
#pragma unroll
  for (int i = 0; i < kPiece; ++i) partial[thread * kPiece + i] = sums[i];
  const bool needs_scrubbing = __syncthreads_or(all_are_finite ? 0 : 1) != 0;

  float* result = problem.key_sums + block.index * (problem.width + kKeySumExtra);
  for (int own = thread; own < problem.width; own += kThreads) {
    float sum = 0;
    for (int i = own; i < kThreads * kPiece; i += problem.width) sum += partial[i];
    result[own] = sum;
  }
  if (thread == 0) {
    result[problem.width] = static_cast<float>(count);
    problem.keys_need_scrubbing[block.index] = needs_scrubbing;
  }
}

template <class Element>
__global__ void __launch_bounds__(kThreads, 8) read_blocks(const __grid_constant__ Job job) {
  wait_for_previous_kernel();
  const auto cta = static_cast<int>(blockIdx.x);
  if (cta < job.query_blocks) {
    QueryBlock<Element>(job, cta).run();
  } else {
    sum_key_block<Element>(job, cta - job.query_blocks);
  }
}

// A CTA turns the sums of a sequence's blocks into running sums, for one head. A thread has a
// column.
__global__ void accumulate_key_sums(const __grid_constant__ Problem problem) {
  constexpr int kInFlight = 32;
  wait_for_previous_kernel();
  if (problem.control->is_faulty) return;
  const Span keys =
      Tiler(problem, false).span(problem.keys, static_cast<int>(blockIdx.x / problem.keys.heads));
  const std::int64_t stride = problem.width + kKeySumExtra;
  const auto head = static_cast<int>(blockIdx.x % problem.keys.heads);
  float* sums = problem.key_sums + problem.keys.block(keys, head, 0) * stride + threadIdx.x;
  float total = 0;
  for (int left = cuda::ceil_div(keys.length, kBlockRows); left > 0; left -= kInFlight) {
    float own[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) own[i] = i < left ? sums[i * stride] : 0;
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      total += own[i];
      if (i < left) sums[i * stride] = total;
    }
    sums += kInFlight * stride;
  }
}

}  // namespace

Status prepare(const Problem& problem, const Arguments& arguments, const Input& dout,
               CUstream_st* stream) {
  const auto launch = [&](auto kernel, int grid, int block, const auto& parameter) {
    if (grid == 0) return Status{};
    return tcgen05::launch(kernel,
                           {.grid = static_cast<unsigned>(grid),
                            .block = static_cast<unsigned>(block),
                            .dependent = true,
                            .stream = stream},
                           parameter);
  };
  const int key_tiles = problem.keys.heads * problem.keys.tile_count;
  const Job job{.problem = problem,
                .q = arguments.q,
                .k = arguments.k,
                .v = arguments.v,
                .out = arguments.out,
                .dout = dout,
                .lse = arguments.lse,
                .sinks = arguments.sinks,
                .query_blocks = problem.queries.heads * problem.queries.tile_count * kTileBlocks};
  const int most =
      std::max({problem.sequences, problem.queries.tile_count, problem.keys.tile_count});
  const auto read =
      arguments.q.type == Type::bf16 ? read_blocks<__nv_bfloat16> : read_blocks<__half>;
  if (Status status =
          launch(cut_into_tiles, 1, std::clamp(cuda::round_up(most, 32), 32, 1024), problem);
      !status.ok())
    return status;
  if (Status status = launch(read, job.query_blocks + key_tiles * kTileBlocks, kThreads, job);
      !status.ok() || dout.data == nullptr)
    return status;
  return launch(accumulate_key_sums, key_tiles == 0 ? 0 : problem.sequences * problem.keys.heads,
                problem.width + 1, problem);
}

}  // namespace fmha::detail::backward
