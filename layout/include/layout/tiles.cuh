/// @file
/// Typed tiles and their product. The operands' types choose the instruction and every descriptor.
#pragma once

#include <layout/layout.hpp>
#include <layout/operand.cuh>
#include <layout/smem_tile.cuh>
#include <tcgen05/mma.cuh>

namespace layout {

/// The columns `begin` to `end` of B, and what meets them in A, for a product that is issued in
/// parts. Both are multiples of the MMA's K; a range that is not, is empty or leaves the tiles
/// traps.
struct KRange {
  int begin;  ///< The first.
  int end;    ///< One past the last.
};

namespace detail {

template <Fragment kD, class Tile>
TCGEN05_DEVICE void check_lanes(const Tile& /*in_shared_memory*/) {}

template <Fragment kD, class T, Fragment kA>
TCGEN05_DEVICE void check_lanes(const TmemTile<T, kA>& /*a*/) {
  static_assert(kA.m() == kD.m() && kA.cta_group == kD.cta_group, "A must have the rows of D");
  static_assert(has_packed_rows(kA), "A must be packed: use a_fragment or p_fragment");
  static_assert(is_half_full(kA) == is_half_full(kD),
                "with 64 rows, A must be .ws if D is, and only then");
  static_assert(first_lane(kA) == first_lane(kD), "A and D must begin at the same lane");
}

template <Fragment kD, OperandForm kA, OperandForm kB>
struct ProductRules {
  static constexpr bool kIsScaled = kA.scales.scaling != Scaling::none;

  static_assert(!kB.is_in_tmem && !kB.is_sparse, "B must be a dense tile in shared memory");
  static_assert(kA.rows == rows_per_cta(kD), "A must have a row for each of this CTA's rows of D");
  static_assert(kB.rows * static_cast<int>(kD.cta_group) == kD.n(),
                "B must have a row for each column of D (half of them in each CTA of a pair)");
  static_assert(kA.columns * (kA.is_sparse ? 2 : 1) == kB.columns,
                "A and B must have the same K, of which a sparse A stores half");
  static_assert(kA.columns % mma_k(kA.type) == 0, "K must be a multiple of 32 bytes");
  static_assert(kA.scales.scaling == kB.scales.scaling, "A and B must have the same scaling");
  static_assert((kA.type == Type::e2m1) == (kB.type == Type::e2m1) &&
                    (kIsScaled || kA.type != Type::e2m1),
                "4-bit tiles are packed densely, which needs two of them, with scales");
  static_assert(!(kIsScaled || kA.is_sparse) || kA.rows == 128,
                "scales and metadata have tiles only for 128 rows in each CTA");
  static_assert(!kIsScaled || (kA.scales.rows == kA.rows && kB.scales.rows == kD.n()),
                "the scales must be for this CTA's rows of A, and for all of B's");
  static_assert(!kIsScaled || (kA.scales.columns == kA.columns && kB.scales.columns == kA.columns),
                "the scales of A and of B must be for the columns that A stores");

  static TCGEN05_HOST_DEVICE constexpr tcgen05::MmaSpec spec() {
    constexpr tcgen05::MmaSpec kSpec{.m = kD.m(),
                                     .n = kD.n(),
                                     .a = kA.type,
                                     .b = kB.type,
                                     .d = kD.type,
                                     .a_major = kA.major,
                                     .b_major = kB.major,
                                     .cta_group = kD.cta_group,
                                     .sparse = kA.is_sparse,
                                     .weight_stationary = kD.weight_stationary,
                                     .scaling = kA.scales.scaling};
    return kSpec;
  }
};

// Issues the MMA that begins at column `k` of B.
template <tcgen05::MmaSpec kSpec, class A, class B>
TCGEN05_DEVICE void issue_mma(tcgen05::Address d, const A& a, const B& b, int k,
                              Accumulate accumulate) {
  constexpr int kDepth = mma_k(kSpec);
  const int index = k / kDepth;
  auto instruction = tcgen05::instruction_descriptor<kSpec>();
  const auto a_operand = [&] {
    if constexpr (!kSpec.sparse) {
      return a.values(k);
    } else if constexpr (bits_of(kSpec.a) > 8) {
      // The address takes even columns, and the selector picks one of the two.
      instruction = instruction.with_sparsity_selector(index % 2);
      return tcgen05::Sparse{a.values(k / 2), a.metadata.offset(0, index - index % 2)};
    } else {
      return tcgen05::Sparse{a.values(k / 2), a.metadata.offset(0, 2 * index)};
    }
  }();
  if constexpr (kSpec.scaling == Scaling::none) {
    tcgen05::mma(d, a_operand, b.values(k), instruction, accumulate);
  } else {
    constexpr int kScales = scales_per_row(kSpec);
    const int scale = index * kScales;
    const int id = scale % ScaleLayout::kBlockScales;
    tcgen05::mma(d, a_operand, b.values(k), instruction.with_scale_ids(id, id), accumulate,
                 tcgen05::Scales{.a = TmemScales<A::kForm.scales>{a.scales}.address(scale),
                                 .b = TmemScales<B::kForm.scales>{b.scales}.address(scale)});
  }
}

template <class Operand>
inline constexpr int kColumnsOf =
    decltype(operand(*static_cast<const Operand*>(nullptr)))::kForm.columns;

}  // namespace detail

/// D = A times B transposed. B is in shared memory, and A there (SS) or in tensor memory (TS). A
/// may be sparse(), and both may be scaled(). The MMAs are `.ws`, or a pair's, if D's fragment is.
/// Called by one thread, which then calls `tcgen05::commit`.
template <class D, Fragment kD, class A, class B>
TCGEN05_DEVICE void mma(TmemTile<D, kD> d, const A& a, const B& b, Accumulate accumulate,
                        KRange range = {0, detail::kColumnsOf<B>}) {
  const auto left = detail::operand(a);
  const auto right = detail::operand(b);
  using Rules = detail::ProductRules<kD, decltype(left)::kForm, decltype(right)::kForm>;
  constexpr tcgen05::MmaSpec kSpec = Rules::spec();
  constexpr int kStep = mma_k(kSpec);
  detail::check_lanes<kD>(left.tile);
  static_assert(detail::is_accumulator(kD),
                "D must be laid out as an MMA writes it: use c_fragment");
  tcgen05::require(range.begin >= 0 && range.begin < range.end &&
                       range.end <= detail::kColumnsOf<B> && range.begin % kStep == 0 &&
                       range.end % kStep == 0,
                   "a KRange must hold one or more whole MMAs, within the tiles");
#pragma unroll
  for (int k = range.begin; k < range.end; k += kStep) {
    detail::issue_mma<kSpec>(d.address(), left, right, k,
                             k == range.begin ? accumulate : Accumulate::yes);
  }
}

}  // namespace layout
