// The gradient of the bias. A CTA owns 64 keys of some of its rows, and visits in turn every head,
// sequence and query that shares them. So it needs neither atomics nor memory for dS. It computes
// S and dP again, by mma.sync from global memory, which serves both architectures.

#include <cuda/cmath>

#include "backward/features.cuh"
#include "backward/finish.hpp"
#include "epilogue/output.cuh"
#include "problem/launch.cuh"
#include "sm90/config.cuh"

namespace fmha::detail::backward {
namespace {

constexpr int kKeys = 64;
constexpr int kThreads = tcgen05::kWarpgroupThreads;
using Fragment = sm90::Fragment<kKeys>;
using Values = float[Fragment::kValues];

struct Job {
  Problem problem;
  Input q;
  Input k;
  Input v;
  Input dout;
  Output dbias;
  int key_blocks;
  int row_blocks;  // 1 if the queries share a row.
};

// A warp's 16 x 64 products of rows of `left` and `right`, from `first_left` and `first_right` on.
// A sum takes its columns in any order, so each lane loads 16 bytes that lie together.
template <class Element>
TCGEN05_DEVICE void multiply(Values& product, const Input& left, TensorRow first_left,
                             const Input& right, TensorRow first_right) {
  constexpr int kPiece = 8;
  const int lane = tcgen05::lane_index();
#pragma unroll
  for (int i = 0; i < Fragment::kValues; ++i) product[i] = 0;
  for (int first = 0; first < left.shape.dim; first += 4 * kPiece) {
    const int column = first + lane % 4 * kPiece;
    const auto load = [&](const Input& tensor, TensorRow row, int rows_later) {
      row.token += rows_later;
      if (row.token >= tensor.shape.seq || column >= tensor.shape.dim) return uint4{};
      return *reinterpret_cast<const uint4*>(static_cast<const Element*>(tensor.data) +
                                             offset_of(tensor.strides, row) + column);
    };
    const uint4 upper = load(left, first_left, Fragment::row(0));
    const uint4 lower = load(left, first_left, Fragment::row(1));
    const std::uint32_t a[] = {upper.x, lower.x, upper.y, lower.y,
                               upper.z, lower.z, upper.w, lower.w};
#pragma unroll
    for (int i = 0; i < Fragment::kValues; i += 4) {
      const uint4 b = load(right, first_right, Fragment::key(i) + lane / 4);
      wgmma::warp_mma<Element>(product + i, a, b.x, b.y);
      wgmma::warp_mma<Element>(product + i, a + 4, b.z, b.w);
    }
  }
}

template <class Element>
class BiasBlock {
 public:
  TCGEN05_DEVICE explicit BiasBlock(const Job& job)
      : job_(job), problem_(job.problem), shape_(job.dbias.shape) {
    int index = static_cast<int>(blockIdx.x);
    const auto take = [&](std::int64_t extent) {
      const auto digit = static_cast<int>(index % extent);
      index /= static_cast<int>(extent);
      return digit;
    };
    first_key_ = take(job.key_blocks) * kKeys;
    row_block_ = take(job.row_blocks);
    head_ = take(shape_.heads);
    batch_ = index;
  }

  TCGEN05_DEVICE void run() {
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) sums_[i] = 0;
    // A packed batch has a batch of 1, with all its tiles.
    const int batches = static_cast<int>(job_.q.shape.batch);
    const int blocks = problem_.queries.tile_count / max(batches, 1) * kTileBlocks;
    const KeyRange entries = shared(shape_.batch, batch_, batches);
    const KeyRange own_blocks = shared(shape_.seq, row_block_, blocks);
    const KeyRange heads = shared(shape_.heads, head_, problem_.queries.heads);
    for (int entry = entries.begin; entry < entries.end; ++entry) {
      for (int block = own_blocks.begin; block < own_blocks.end; ++block) {
        const Tile& tile = problem_.queries.tiles[(entry * blocks + block) / kTileBlocks];
        if (block % kTileBlocks * kBlockRows >= tile.rows) continue;
        for (int head = heads.begin; head < heads.end; ++head)
          add({problem_, tile, head}, first_query(tile, block));
      }
    }
    if (shape_.seq == 1) return write_shared_row();
    const Tile& tile = problem_.queries.tiles[row_block_ / kTileBlocks];
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i) {
      const int query = first_query(tile, row_block_) + Fragment::row(Fragment::slot(i));
      if (query < tile.queries.length)
        write(tile.queries.first + query, Fragment::first_column() + Fragment::key(i), sums_[i]);
    }
  }

 private:
  // The indices on one of q's axes that share `index` of the bias's.
  TCGEN05_DEVICE static KeyRange shared(std::int64_t extent, int index, int all) {
    return extent == 1 ? KeyRange{0, all} : KeyRange{index, index + 1};
  }

  TCGEN05_DEVICE static int first_query(const Tile& tile, int block) {
    return tile.index * kTileRows + block % kTileBlocks * kBlockRows;
  }

  TCGEN05_DEVICE void add(const HeadOfSequence& of, int first_query) {
    const BlockSummary summary = problem_.summaries[of.block(first_query)];
    const KeyRange seen = summary.any;
    if (seen.begin >= first_key_ + kKeys || seen.end <= first_key_) return;
    const TensorRow keys{.batch = of.tile.keys.batch,
                         .token = of.tile.keys.first + first_key_,
                         .head = of.head / problem_.group()};
    Values scores;
    Values dp;
    multiply<Element>(scores, job_.q, of.row(first_query), job_.k, keys);
    multiply<Element>(dp, job_.dout, of.row(first_query), job_.v, keys);
    FeaturedScores<Element, Fragment, Fragment::kValues, false> block(
        of,
        {.query = first_query + Fragment::row(0), .key = first_key_ + Fragment::first_column()});
    const RowTerms& terms = problem_.terms[of.block(first_query)];
    block.weigh(scores, dp, summary.has_huge_rows,
                [&](int i) { return QueryTerms::of(terms, block.row(i)); });
    block.each([&](int i) { sums_[i] += block.gradients[i]; });
  }

  TCGEN05_DEVICE void write_shared_row() const {
    __shared__ float rows[kBlockRows][kKeys + 1];
#pragma unroll
    for (int i = 0; i < Fragment::kValues; ++i)
      rows[Fragment::row(Fragment::slot(i))][Fragment::first_column() + Fragment::key(i)] =
          sums_[i];
    __syncthreads();
    if (threadIdx.x >= kKeys) return;
    float sum = 0;
    for (const auto& row : rows) sum += row[threadIdx.x];
    write(0, static_cast<int>(threadIdx.x), sum);
  }

  TCGEN05_DEVICE void write(int token, int column, float value) const {
    if (first_key_ + column >= shape_.dim) return;
    if (problem_.control->is_faulty) value = NAN;
    const std::int64_t offset =
        offset_of(job_.dbias.strides, {.batch = batch_, .token = token, .head = head_}) +
        first_key_ + column;
    if (job_.dbias.type == Type::fp32) {
      static_cast<float*>(job_.dbias.data)[offset] = value;
    } else {
      static_cast<Element*>(job_.dbias.data)[offset] = static_cast<Element>(value);
    }
  }

  const Job& job_;
  const Problem& problem_;
  const Shape& shape_;
  int batch_;
  int head_;
  int row_block_;
  int first_key_;
  Values sums_;
};

template <class Element>
__global__ void __launch_bounds__(kThreads) bias_gradient(const __grid_constant__ Job job) {
  wait_for_previous_kernel();
  BiasBlock<Element>(job).run();
}

}  // namespace

Status write_bias_gradient(const Problem& problem, const Arguments& arguments,
                           const Gradients& gradients, CUstream_st* stream) {
  const Shape& shape = gradients.dbias.shape;
  const auto batches = static_cast<int>(std::max<std::int64_t>(arguments.q.shape.batch, 1));
  const Job job{
      .problem = problem,
      .q = arguments.q,
      .k = arguments.k,
      .v = arguments.v,
      .dout = gradients.dout,
      .dbias = gradients.dbias,
      .key_blocks = static_cast<int>(cuda::ceil_div(shape.dim, kKeys)),
      .row_blocks = shape.seq == 1 ? 1 : problem.queries.tile_count / batches * kTileBlocks};
  const auto grid =
      static_cast<unsigned>(shape.batch * shape.heads * job.row_blocks * job.key_blocks);
  if (grid == 0) return {};
  return tcgen05::launch(
      arguments.q.type == Type::bf16 ? bias_gradient<__nv_bfloat16> : bias_gradient<__half>,
      {.grid = grid, .block = kThreads, .dependent = true, .stream = stream}, job);
}

}  // namespace fmha::detail::backward
