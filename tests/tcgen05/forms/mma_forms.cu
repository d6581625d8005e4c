#include "mma_forms.hpp"
#include "rig.cuh"

namespace forms {
namespace {

template <int kIndex>
constexpr MmaForm kForm = kMmaForms.all[kIndex];

template <CtaGroup kGroup>
struct Issue {
  const MmaOperands& in;
  const Place& place;
  Accumulate accumulate;

  template <bool kSparse, bool kFromTmem>
  [[nodiscard]] __device__ auto a() const {
    if constexpr (kSparse) {
      return Sparse{a<false, kFromTmem>(), place.tmem.offset(0, kMetadataColumn)};
    } else if constexpr (kFromTmem) {
      return place.tmem.offset(0, kAColumn);
    } else {
      return in.a.advanced(place.smem);
    }
  }

  template <MmaForm kOf>
  __device__ void issue(auto... last) const {
    constexpr MmaSpec kSpec{.cta_group = kGroup,
                            .sparse = kOf.sparse,
                            .weight_stationary = kOf.weight_stationary,
                            .scaling = kOf.scaling,
                            .kind = kOf.kind};
    constexpr MmaOptions kOptions{.collector = static_cast<Collector>(kOf.collector),
                                  .buffer = kOf.buffer,
                                  .input_scale = kOf.input_scale};
    mma<kOptions>(place.tmem, a<kOf.sparse, kOf.from_tmem>(), in.b.advanced(place.smem),
                  InstructionDescriptor<kSpec>{in.word}, accumulate, last...);
  }

  template <int kIndex>
  __device__ void form() const {
    constexpr MmaForm kOf = kForm<kIndex>;
    if constexpr (kOf.ctas != static_cast<int>(kGroup)) {
      return;
    } else if constexpr (kOf.scaling != Scaling::none) {
      issue<kOf>(Scales{place.tmem.offset(0, kAScaleColumn), place.tmem.offset(0, kBScaleColumn)});
    } else if constexpr (!kOf.masked) {
      issue<kOf>();
    } else if constexpr (kOf.weight_stationary) {
      issue<kOf>(in.zero_columns);
    } else {
      LaneMask<kGroup> lanes;
      memcpy(lanes.words, in.masked_lanes, sizeof lanes);
      issue<kOf>(lanes);
    }
  }
};

template <CtaGroup kGroup>
struct Mmas {
  MmaOperands operands;
  int first, second;

  __device__ void operator()(const Place& place) const {
    place.issue_and_wait<kGroup>([&] {
#pragma unroll 1
      for (int turn = 0; turn < 2; ++turn) {
        dispatch<MmaForms::kCount>(
            turn == 0 ? first : second,
            Issue<kGroup>{operands, place, Accumulate{operands.accumulates || turn == 1}});
      }
    });
  }
};

}  // namespace

void run_mmas(Memories& memories, const MmaOperands& operands, int first, int second) {
  memories.ctas == 1
      ? run_in_rig<CtaGroup::one>(memories, Mmas<CtaGroup::one>{operands, first, second})
      : run_in_rig<CtaGroup::two>(memories, Mmas<CtaGroup::two>{operands, first, second});
}

}  // namespace forms
