#include "move_forms.hpp"
#include "rig.cuh"

namespace forms {
namespace {

template <int kIndex>
constexpr Transfer kTransfer = transfer(kIndex);
template <int kIndex>
constexpr bool kIsLegal = kTransfer<kIndex>.is_legal();
template <int kIndex>
constexpr Reduction kReduction = reduction(kIndex);

template <bool kStores>
struct Move {
  Address address;
  std::uint32_t* saved;

  template <int kIndex>
  __device__ void form() const {
    if constexpr (kIsLegal<kIndex>) {
      constexpr Transfer kOf = kTransfer<kIndex>;
      std::uint32_t registers[kOf.registers];
      if constexpr (kStores) {
#pragma unroll
        for (int i = 0; i < kOf.registers; ++i) registers[i] = saved[i];
        st<kOf.shape, Pack{kOf.packs}>(address, registers);
        wait_st();
      } else {
        ld<kOf.shape, Pack{kOf.packs}>(registers, address);
        wait_ld(registers);
#pragma unroll
        for (int i = 0; i < kOf.registers; ++i) saved[i] = registers[i];
      }
    }
  }
};

struct ReducingLoad {
  Address address;
  std::uint32_t* saved;

  template <int kIndex>
  __device__ void form() const {
    if constexpr (kTargetHas<Feature::ld_red>) {
      constexpr Reduction kOf = kReduction<kIndex>;
      constexpr auto kReduce = static_cast<Reduce>(kOf.flavour < 8 ? kOf.flavour : kOf.flavour % 2);
      using T =
          std::conditional_t<(kOf.flavour < 8), float,
                             std::conditional_t<(kOf.flavour < 10), std::uint32_t, std::int32_t>>;
      T registers[kOf.registers];
      T result;
      ld_red<kReduce, kOf.splits ? Shape::k16x32bx2 : Shape::k32x32b,
             kOf.splits ? kSplit : kAdjacent>(registers, result, address);
      wait_ld(registers, result);
#pragma unroll
      for (int i = 0; i < kOf.registers; ++i)
        saved[i] = __builtin_bit_cast(std::uint32_t, registers[i]);
      saved[kMostRegisters] = __builtin_bit_cast(std::uint32_t, result);
    }
  }
};

template <class Form, int kCount>
struct ByEachWarp {
  int index, lane;
  std::uint32_t* registers;

  __device__ void operator()(const Place& place) const {
    dispatch<kCount>(index,
                     Form{place.own_lanes().offset(lane, 0), registers + threadIdx.x * kPerThread});
  }
};

template <class Form, int kCount>
Registers run_by_each_warp(Memories& memories, int index, int lane,
                           const Registers& before = Registers(kTmemLanes * kPerThread)) {
  const support::DeviceBuffer<std::uint32_t> registers(before);
  run_in_rig<CtaGroup::one>(memories, ByEachWarp<Form, kCount>{index, lane, registers.data()});
  return registers.download();
}

// The form after the last copy is the shift.
template <CtaGroup kGroup>
struct ByTheTensorCore {
  int index;
  Address destination;
  SmemDescriptor source;

  template <int kIndex>
  __device__ void form() const {
    if constexpr (kIndex == kCopies) {
      shift_down<kGroup>(destination);
    } else {
      cp<static_cast<CopyShape>(kIndex / 3), kGroup, static_cast<Decompress>(kIndex % 3)>(
          destination, source);
    }
  }

  __device__ void operator()(const Place& place) const {
    place.issue_and_wait<kGroup>([&] {
      dispatch<kCopies + 1>(
          index, ByTheTensorCore{
                     index, {place.tmem.bits + destination.bits}, source.advanced(place.smem)});
    });
  }
};

void run_by_the_tensor_core(Memories& memories, int index, Address destination,
                            SmemDescriptor source) {
  memories.ctas == 1 ? run_in_rig<CtaGroup::one>(
                           memories, ByTheTensorCore<CtaGroup::one>{index, destination, source})
                     : run_in_rig<CtaGroup::two>(
                           memories, ByTheTensorCore<CtaGroup::two>{index, destination, source});
}

}  // namespace

Registers run_load(Memories& memories, int index, int lane) {
  return run_by_each_warp<Move<false>, kTransfers>(memories, index, lane);
}

void run_store(Memories& memories, int index, int lane, const Registers& registers) {
  run_by_each_warp<Move<true>, kTransfers>(memories, index, lane, registers);
}

Registers run_reduction(Memories& memories, int index) {
  return run_by_each_warp<ReducingLoad, kReductions>(memories, index, 0);
}

void run_copy(Memories& memories, int index, int column, SmemDescriptor source) {
  run_by_the_tensor_core(memories, index, Address{}.offset(0, column), source);
}

void run_shift(Memories& memories, int lane, int column) {
  run_by_the_tensor_core(memories, kCopies, Address{}.offset(lane, column), {});
}

}  // namespace forms
