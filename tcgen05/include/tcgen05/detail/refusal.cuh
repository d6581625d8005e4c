#pragma once

#include <tcgen05/target.cuh>

// None of these is ever defined, so ptxas refuses a kernel that reaches one and prints its name.
// A static_assert would break `nvcc -arch=sm_100a`, which also compiles for plain compute_100.
// These calls pass there, because that PTX is never assembled.
extern "C" {
__device__ void tcgen05_needs_sm_100a_100f_103a_103f_107a_107f_110a_or_110f();
__device__ void tcgen05_is_absent_from_sm_120_cards_and_needs_sm_100_103_107_or_110();
__device__ void tcgen05_input_scale_needs_sm_100a_100f_103a_103f_107a_or_107f();
__device__ void tcgen05_kind_i8_needs_sm_100a_or_110a();
__device__ void tcgen05_shift_needs_sm_100a_103a_107a_or_110a();
__device__ void tcgen05_sparse_fp4_needs_sm_100a_103a_or_110a_or_on_107a_sparsity_version_1();
__device__ void tcgen05_sparsity_version_1_needs_sm_107a();
__device__ void tcgen05_ld_red_needs_sm_103a_103f_107a_107f_110a_or_110f();
__device__ void tcgen05_k96_needs_sm_103a_or_107a();
__device__ void tcgen05_exclusive_allocation_needs_cuda_13_4_and_a_target_with_tcgen05();
__device__ void this_tcgen05_form_needs_sm_107a_or_107f();
__device__ void this_tcgen05_form_needs_sm_107a();
__device__ void setmaxnreg_needs_an_a_or_f_target_such_as_sm_90a();
__device__ void tma_multicast_needs_an_a_or_f_target_such_as_sm_90a();
__device__ void tensormap_replace_needs_an_a_or_f_target_such_as_sm_90a();
__device__ void cvt_of_fp6_fp4_or_ue8m0_needs_an_a_or_f_target_of_sm_100_or_later();
__device__ void cluster_launch_control_needs_sm_100_or_later();
__device__ void multicast_try_cancel_needs_an_a_or_f_target_of_sm_100_or_later();
}

namespace tcgen05::detail {

// Makes the build fail if a kernel reaches this point on a target without the feature.
template <Feature kFeature>
TCGEN05_DEVICE void require_target() {
  if constexpr (kTargetHas<kFeature>) {
    return;
  } else if constexpr (kFeature == Feature::setmaxnreg) {
    setmaxnreg_needs_an_a_or_f_target_such_as_sm_90a();
  } else if constexpr (kFeature == Feature::tma_multicast) {
    tma_multicast_needs_an_a_or_f_target_such_as_sm_90a();
  } else if constexpr (kFeature == Feature::tensormap_replace) {
    tensormap_replace_needs_an_a_or_f_target_such_as_sm_90a();
  } else if constexpr (kFeature == Feature::narrow_floats) {
    cvt_of_fp6_fp4_or_ue8m0_needs_an_a_or_f_target_of_sm_100_or_later();
  } else if constexpr (kFeature == Feature::cluster_launch_control) {
    cluster_launch_control_needs_sm_100_or_later();
  } else if constexpr (kFeature == Feature::multicast_cancel) {
    multicast_try_cancel_needs_an_a_or_f_target_of_sm_100_or_later();
  } else if constexpr (kTarget.sm >= 120) {
    tcgen05_is_absent_from_sm_120_cards_and_needs_sm_100_103_107_or_110();
  } else if constexpr (kFeature == Feature::tcgen05) {
    tcgen05_needs_sm_100a_100f_103a_103f_107a_107f_110a_or_110f();
  } else if constexpr (kFeature == Feature::input_scale) {
    tcgen05_input_scale_needs_sm_100a_100f_103a_103f_107a_or_107f();
  } else if constexpr (kFeature == Feature::i8) {
    tcgen05_kind_i8_needs_sm_100a_or_110a();
  } else if constexpr (kFeature == Feature::shift) {
    tcgen05_shift_needs_sm_100a_103a_107a_or_110a();
  } else if constexpr (kFeature == Feature::sparse_fp4) {
    tcgen05_sparse_fp4_needs_sm_100a_103a_or_110a_or_on_107a_sparsity_version_1();
  } else if constexpr (kFeature == Feature::sparse_fp4_v1) {
    tcgen05_sparsity_version_1_needs_sm_107a();
  } else if constexpr (kFeature == Feature::ld_red) {
    tcgen05_ld_red_needs_sm_103a_103f_107a_107f_110a_or_110f();
  } else if constexpr (kFeature == Feature::exclusive_alloc) {
    tcgen05_exclusive_allocation_needs_cuda_13_4_and_a_target_with_tcgen05();
  } else if constexpr (kFeature == Feature::sm107) {
    this_tcgen05_form_needs_sm_107a_or_107f();
  } else if constexpr (kFeature == Feature::sm107a) {
    this_tcgen05_form_needs_sm_107a();
  } else {
    tcgen05_k96_needs_sm_103a_or_107a();
  }
}

}  // namespace tcgen05::detail

// Emits an instruction if the target has the feature, and otherwise fails the build. Under
// `if constexpr` the operands would draw warnings that they are unused, so it is a plain `if`.
#define TCGEN05_ASM_FOR(feature, ...)                              \
  do {                                                             \
    ::tcgen05::detail::require_target<feature>();                  \
    if (::tcgen05::kTargetHas<feature>) asm volatile(__VA_ARGS__); \
  } while (false)

#define TCGEN05_ASM(...) TCGEN05_ASM_FOR(::tcgen05::Feature::tcgen05, __VA_ARGS__)
