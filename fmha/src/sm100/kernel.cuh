#pragma once

#include "sm100/correction_group.cuh"
#include "sm100/mma_issuer.cuh"
#include "sm100/softmax_group.cuh"

namespace fmha::detail::sm100 {

template <class Config, class Form>
__global__ void __launch_bounds__(Config::kThreads, 1)
    attention(const __grid_constant__ typename Form::Parameters parameters) {
  constexpr int kIssuerWarp = 3;  // Of the last warpgroup, whose other warps load.
  constexpr int kOutputWritten = kFirstFreeBarrier;
  constexpr int kWriters = (Config::kQueryTiles + 1) * tcgen05::kWarpgroupThreads;
  auto& shared = shared_memory<Shared<Config, Form>>();
  const int group = tcgen05::warp_index() / tcgen05::kWarpgroupWarps;
  const int warp = tcgen05::warp_index() % tcgen05::kWarpgroupWarps;
  const bool owns_tmem = group == Config::kCorrectionGroup && warp == 0;

  if (threadIdx.x == 0) shared.init_barriers();
  if (owns_tmem) {
    tcgen05::alloc<tcgen05::kTmemColumns>(shared.tmem);
    tcgen05::relinquish_alloc_permit();
  }
  tcgen05::sync_cta();
  Form::begin(parameters, shared.board);

  if (group < Config::kCorrectionGroup) {
    tcgen05::setmaxnreg_inc<Config::kSoftmaxRegisters>();
    SoftmaxGroup<Config, Form>(parameters, shared, group).run();
    if constexpr (Form::kConcludes) tcgen05::bar_sync(kOutputWritten, kWriters);
    Form::conclude(parameters, shared.board, tcgen05::warp_index(),
                   Config::kQueryTiles * tcgen05::kWarpgroupWarps);
  } else if (group == Config::kCorrectionGroup) {
    tcgen05::setmaxnreg_dec<Config::kCorrectionRegisters>();
    CorrectionGroup<Config, Form>(parameters, shared).run();
    if constexpr (Form::kConcludes) tcgen05::bar_arrive(kOutputWritten, kWriters);
  } else {
    tcgen05::setmaxnreg_dec<Config::kIssuerRegisters>();
    if (warp != kIssuerWarp) {
      Form::load_operands(warp, parameters, shared.board, shared.tiles, shared.rings);
    } else if (tcgen05::elect_one()) {
      MmaIssuer<Config, Form>(parameters, shared).run();
    }
    __syncwarp();
  }

  tcgen05::sync_cta();
  if (owns_tmem) tcgen05::dealloc<tcgen05::kTmemColumns>(shared.tmem);
}

template <class Config, class Form>
struct Entry {
  static constexpr auto kKernel = attention<Config, Form>;
  static constexpr int kSharedBytes = sizeof(Shared<Config, Form>);
};

}  // namespace fmha::detail::sm100
