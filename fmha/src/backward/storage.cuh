#pragma once

#include <algorithm>

#include <layout/smem_tile.cuh>
#include <tcgen05/ring.cuh>

#include "backward/steps.cuh"

namespace fmha::detail::backward {

/// The choices that shape a pass on either architecture.
struct PassShape {
  int step_rows;
  int stationary_stages = 1;
  int first_stages = 2;  // Of the first streamed operand.
  int second_stages = 2;
};

/// A stationary tile lies in parts of `kPartRows`, each of which is the A of one MMA.
template <class ElementType, Pass kThePass, int kTheWidth, PassShape kTheShape, int kPartRows>
struct CommonConfig {
  using Element = ElementType;
  static constexpr Pass kPass = kThePass;
  static constexpr int kWidth = kTheWidth;
  static constexpr bool kByKeys = is_by_keys(kPass);
  static constexpr bool kSumsGradients = sums_gradients(kPass);
  static constexpr bool kSumsWeights = sums_weights(kPass);
  static constexpr bool kIsFused = kPass == Pass::fused;
  static constexpr int kStepRows = kTheShape.step_rows;
  static constexpr int kStationaryStages = kTheShape.stationary_stages;
  static constexpr int kFirstStages = kTheShape.first_stages;
  static constexpr int kSecondStages = kTheShape.second_stages;
  static constexpr int kStationaryOperands = kSumsGradients ? 2 : 1;
  static constexpr int kPolynomialPairs = 0;  // Of every 8 pairs of exponentials, on the FMA units.
  static constexpr int kLapValues = 16;       // Of a featured step.
  static constexpr int kParts = kTileRows / kPartRows;

  template <int kRows>
  using Operand =
      layout::SmemTile<Element, layout::smem_tile<Element>(kRows, kWidth, layout::Major::k)>;
  using Stationary = Operand<kPartRows>;
  using Streamed = Operand<kStepRows>;
};

inline constexpr int kWorkStages = 2;
inline constexpr int kListStages = 2;

/// The shared memory that both architectures have. It must be the first base of theirs.
template <class K>
struct CommonStorage {
  typename K::Stationary stationary[K::kStationaryStages][K::kStationaryOperands][K::kParts];
  typename K::Streamed first[K::kFirstStages];
  typename K::Streamed second[K::kSecondStages];
  // These two come and go with the first operand. Stationary queries keep their terms in registers.
  RowTerms terms[K::kByKeys ? K::kFirstStages : 1][K::kByKeys ? K::kStepRows / kBlockRows : 1];
  Step steps[K::kFirstStages];
  WorkTile work[kWorkStages];  // One without rows ends the kernel.
  StepList lists[kListStages];

  tcgen05::Ring<kWorkStages> work_ring;
  tcgen05::Ring<K::kStationaryStages> stationary_ring;
  tcgen05::Ring<K::kFirstStages> first_ring;
  tcgen05::Ring<K::kSecondStages> second_ring;
  tcgen05::Ring<kListStages> list_ring;
  tcgen05::Mbarrier nearly_loaded;  // A work tile's steps.
  tcgen05::Mbarrier streamed_to_scrub;
  tcgen05::Mbarrier stationary_to_scrub;

  /// The counts are the arrivals that release a stage. Called by one thread.
  TCGEN05_DEVICE void init_common(int work_readers, int first_readers, int operand_readers) {
    work_ring.init(1, work_readers);
    stationary_ring.init(1, operand_readers);
    first_ring.init(2, first_readers);  // The step follows the operand, whose copy takes longer.
    second_ring.init(1, operand_readers);
    list_ring.init(1, K::kIsFused ? 1 + K::kParts : 1);
    tcgen05::init_barriers(1, nearly_loaded, streamed_to_scrub, stationary_to_scrub);
  }
};

/// The B of the MMAs that add up the rows of dS, in the passes that need their sums. The tensor
/// core adds the rounded values for less than it would cost to widen them again.
template <class K, layout::SmemLayout kLayout, bool = K::kPass == Pass::dq || K::kIsFused>
struct Ones {
  TCGEN05_DEVICE void fill() {}
};

template <class K, layout::SmemLayout kLayout>
struct Ones<K, kLayout, true> : layout::SmemTile<typename K::Element, kLayout> {
  /// Called by the whole CTA, before a barrier.
  TCGEN05_DEVICE void fill() {
    const std::uint32_t two = layout::pack<typename K::Element>(1, 1);
    if (threadIdx.x < sizeof *this / sizeof(uint4))
      static_cast<uint4*>(this->panel(0))[threadIdx.x] = {two, two, two, two};
    tcgen05::fence_proxy_async();
  }
};

/// A consumer's place in each of those rings.
template <class K>
struct Cursors {
  tcgen05::RingCursor<kWorkStages> work;
  tcgen05::RingCursor<K::kStationaryStages> stationary;
  tcgen05::RingCursor<K::kFirstStages> first;
  tcgen05::RingCursor<K::kSecondStages> second;
};

}  // namespace fmha::detail::backward
