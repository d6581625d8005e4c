/// @file
/// Typed tiles and their product. The operands' types choose the instruction and every descriptor.
#pragma once

#include <layout/layout.hpp>
#include <layout/smem_tile.cuh>
#include <layout/tmem_tile.cuh>
#include <tcgen05/mma.cuh>

namespace layout {

/// The columns `begin` to `end` of A and B, for a product that is issued in parts. Both are
/// multiples of the MMA's K; a range that is not, is empty or leaves the tiles traps.
struct KRange {
  int begin;  ///< The first.
  int end;    ///< One past the last.
};

namespace detail {

// `a_at(k)` is the A operand from column k on: a descriptor or a TMEM address.
template <Type kAType, Major kAMajor, class D, Fragment kD, class B, SmemLayout kB, class OperandAt>
TCGEN05_DEVICE void issue_mmas(TmemTile<D, kD> d, OperandAt a_at, const SmemTile<B, kB>& b,
                               Accumulate accumulate, KRange range) {
  static_assert(kB.rows * static_cast<int>(kD.cta_group) == kD.n(),
                "B must have a row for each column of D (half of them in each CTA of a pair)");
  constexpr int kStep = mma_k(kAType);
  constexpr int kDepth = kB.columns;
  static_assert(kDepth % kStep == 0, "K must be a multiple of 32 bytes");
  constexpr auto kInstruction = tcgen05::instruction_descriptor<tcgen05::MmaSpec{
      .m = kD.m(),
      .n = kD.n(),
      .a = kAType,
      .b = kB.type,
      .d = kD.type,
      .a_major = kAMajor,
      .b_major = kB.major,
      .cta_group = kD.cta_group,
      .weight_stationary = kD.weight_stationary}>();
  static_assert(is_accumulator(kD), "D must be laid out as an MMA writes it: use c_fragment");
  tcgen05::require(range.begin >= 0 && range.begin < range.end && range.end <= kDepth &&
                       range.begin % kStep == 0 && range.end % kStep == 0,
                   "a KRange must hold one or more whole MMAs, within the tiles");
#pragma unroll
  for (int k = range.begin; k < range.end; k += kStep) {
    tcgen05::mma(d.address(), a_at(k), b.descriptor(0, k), kInstruction,
                 k == range.begin ? accumulate : Accumulate::yes);
  }
}

}  // namespace detail

/// D = A times B transposed, as SS MMAs, which are `.ws` if D's fragment is. Called by one thread,
/// which then calls `tcgen05::commit`.
template <class D, Fragment kD, class A, SmemLayout kA, class B, SmemLayout kB>
TCGEN05_DEVICE void mma(TmemTile<D, kD> d, const SmemTile<A, kA>& a, const SmemTile<B, kB>& b,
                        Accumulate accumulate, KRange range = {0, kB.columns}) {
  static_assert(kA.rows * static_cast<int>(kD.cta_group) == kD.m(),
                "A must have a row for each of this CTA's rows of D");
  static_assert(kA.columns == kB.columns, "A and B must have the same K");
  detail::issue_mmas<kA.type, kA.major>(
      d, [&](int k) { return a.descriptor(0, k); }, b, accumulate, range);
}

/// The same with A in tensor memory, as TS MMAs.
template <class D, Fragment kD, class A, Fragment kA, class B, SmemLayout kB>
TCGEN05_DEVICE void mma(TmemTile<D, kD> d, TmemTile<A, kA> a, const SmemTile<B, kB>& b,
                        Accumulate accumulate, KRange range = {0, kB.columns}) {
  static_assert(kA.m() == kD.m() && kA.cta_group == kD.cta_group, "A must have the rows of D");
  static_assert(kA.n() == kB.columns, "A and B must have the same K");
  static_assert(!kD.weight_stationary || kD.m() == 128, "under .ws an A in TMEM needs M = 128");
  static_assert(detail::has_packed_rows(kA), "A must be packed: use a_fragment or p_fragment");
  static_assert(detail::first_lane(kA) == detail::first_lane(kD),
                "A and D must begin at the same lane");
  detail::issue_mmas<kA.type, Major::k>(
      d, [&](int k) { return a.address(k); }, b, accumulate, range);
}

}  // namespace layout
