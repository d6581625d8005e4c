#pragma once

#include <cfloat>

#include <tcgen05/cluster.cuh>
#include <tcgen05/fence.cuh>
#include <tcgen05/st_async.cuh>

#include "softmax/online_softmax.cuh"

// Joins warp_decode.cuh's partial results.
namespace fmha::detail::sm90 {

/// Four columns of a row, over some of its keys.
struct Piece {
  Lse lse;
  float4 values;
};

/// Combiner spreads a row's parts over a warp, which is quicker only for many. A part that saw no
/// key has zeros, and a rest of minus infinity.
template <int kMaxParts>
TCGEN05_DEVICE Piece join_pieces(int parts, float scale, const auto& piece_of) {
  Piece pieces[kMaxParts];
  float anchor = -INFINITY;
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i) {
    pieces[i] = i < parts ? piece_of(i) : Piece{.lse = {0, -INFINITY}, .values = {}};
    if (pieces[i].lse.rest != -INFINITY) anchor = fmaxf(anchor, pieces[i].lse.anchor);
  }
  float weights[kMaxParts];
  float largest = -FLT_MAX;
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i) {
    const auto [own_anchor, rest] = pieces[i].lse;
    weights[i] = rest == -INFINITY ? rest : fmaf(own_anchor - anchor, scale, rest);
    largest = fmaxf(largest, weights[i]);
  }
  float sum = 0;
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i)
    sum += weights[i] = tcgen05::ex2_approx((weights[i] - largest) * kLog2E);
  // Weights that add up to 1 keep a mean of the largest numbers finite on its way.
  const float inverse = sum == 0 ? 0 : tcgen05::rcp_approx(sum);
  float4 mean{};
#pragma unroll
  for (int i = 0; i < kMaxParts; ++i) {
    const float weight = weights[i] * inverse;
    const float4 own = pieces[i].values;
    mean = {fmaf(weight, own.x, mean.x), fmaf(weight, own.y, mean.y), fmaf(weight, own.z, mean.z),
            fmaf(weight, own.w, mean.w)};
  }
  return {.lse = {sum == 0 ? 0 : anchor, fmaf(tcgen05::lg2_approx(sum), kLn2, largest)},
          .values = mean};
}

/// The code for many parts would take as long for few.
template <int kFew, int kMany>
TCGEN05_DEVICE Piece join_few_or_many(int parts, float scale, const auto& piece_of) {
  return parts <= kFew ? join_pieces<kFew>(parts, scale, piece_of)
                       : join_pieces<kMany>(parts, scale, piece_of);
}

/// Each CTA of a cluster joins an equal share of the pieces, since what one SM can take in from
/// others is little. All the CTAs send it theirs.
class PieceExchange {
 public:
  /// `inbox` has room for `share` pieces from each CTA.
  TCGEN05_DEVICE PieceExchange(Piece* inbox, tcgen05::Mbarrier& filled, Divisor share, int pieces)
      : inbox_(inbox), filled_(filled), share_(share), pieces_(pieces) {}

  /// Those that this CTA joins.
  [[nodiscard]] TCGEN05_DEVICE int first() const {
    return tcgen05::cluster_rank() * share_.value();
  }
  [[nodiscard]] TCGEN05_DEVICE int count() const {
    return max(min(pieces_ - first(), share_.value()), 0);
  }

  /// The whole CTA calls these two in turn. The second returns once every inbox is open.
  TCGEN05_DEVICE void open() const {
    if (threadIdx.x == 0) {
      filled_.init(1);
      filled_.arrive_expect(count() * tcgen05::cluster_size() * (sizeof(Lse) + sizeof(float4)));
      tcgen05::fence_mbarrier_init();
    }
    __syncwarp();
    tcgen05::barrier_cluster_arrive_relaxed();
  }
  TCGEN05_DEVICE static void wait_for_others() { tcgen05::barrier_cluster_wait(); }

  TCGEN05_DEVICE void send(int index, const Piece& piece) const {
    const auto [owner, place] = share_.divide(index);
    Piece& slot = inbox_[tcgen05::cluster_rank() * share_.value() + place];
    tcgen05::st_async(tcgen05::mapa_shared(&slot.values, owner), piece.values,
                      filled_.in_cta(owner));
    tcgen05::st_async(tcgen05::mapa_shared(reinterpret_cast<float2*>(&slot.lse), owner),
                      float2{piece.lse.anchor, piece.lse.rest}, filled_.in_cta(owner));
  }

  TCGEN05_DEVICE void wait_for_pieces() const { filled_.wait<tcgen05::Scope::cluster>(0); }
  [[nodiscard]] TCGEN05_DEVICE Piece received(int place, int rank) const {
    return inbox_[rank * share_.value() + place];
  }

 private:
  Piece* inbox_;
  tcgen05::Mbarrier& filled_;
  Divisor share_;
  int pieces_;
};

}  // namespace fmha::detail::sm90
