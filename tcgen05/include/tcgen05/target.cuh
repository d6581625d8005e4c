/// @file
/// What the target that is being compiled can do.
#pragma once

#include <cstdint>

#include <tcgen05/detail/config.hpp>

namespace tcgen05 {

/// An instruction or a qualifier that only some targets have.
enum class Feature : std::uint8_t {
  tcgen05,                 ///< The `a` and `f` targets of sm_100, sm_103, sm_107 and sm_110.
  input_scale,             ///< Those of sm_100, sm_103 and sm_107.
  i8,                      ///< sm_100a and sm_110a.
  shift,                   ///< sm_100a, sm_103a, sm_107a and sm_110a.
  sparse_fp4,              ///< With sparsity version 0: sm_100a, sm_103a and sm_110a.
  sparse_fp4_v1,           ///< With sparsity version 1: sm_107a.
  ld_red,                  ///< The `a` and `f` targets of sm_103, sm_107 and sm_110.
  k96,                     ///< sm_103a and sm_107a.
  setmaxnreg,              ///< Every `a` and `f` target.
  tma_multicast,           ///< Every `a` and `f` target. Others run it slowly, and ptxas warns.
  tensormap_replace,       ///< Every `a` and `f` target.
  cluster_launch_control,  ///< sm_100 and later.
  multicast_cancel,        ///< The `a` and `f` targets of sm_100 and later.
  narrow_floats,           ///< Conversions of 6- and 4-bit floats and of ue8m0: the same targets.
  exclusive_alloc,         ///< Those of `tcgen05`, from CUDA 13.4 on.
  sm107,                   ///< What PTX ISA 9.4 gave to sm_107a and sm_107f alone.
  sm107a,                  ///< What it gave to sm_107a alone.
};

namespace detail {

struct Target {
  int sm;       // 0 in the host's pass.
  char suffix;  // 'a', 'f' or 0.
};

// clang defines only the older macros, which name the target.
#if defined(__CUDA_ARCH_SPECIFIC__) || defined(__CUDA_ARCH_FEAT_SM90_ALL) || \
    defined(__CUDA_ARCH_FEAT_SM100_ALL)
inline constexpr Target kTarget{.sm = __CUDA_ARCH__ / 10, .suffix = 'a'};
#elif defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
inline constexpr Target kTarget{.sm = __CUDA_ARCH__ / 10, .suffix = 'f'};
#elif defined(__CUDA_ARCH__)
inline constexpr Target kTarget{.sm = __CUDA_ARCH__ / 10, .suffix = 0};
#else
inline constexpr Target kTarget{};
#endif

// clang names no version of PTX, and leaves the check to ptxas.
#if defined(__NVCC__) && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ < 1304
inline constexpr bool kHasPtx94 = false;
#else
inline constexpr bool kHasPtx94 = true;
#endif

constexpr bool has(Target target, Feature feature) {
  const auto [sm, suffix] = target;
  const bool has_tcgen05 = suffix != 0 && sm >= 100 && sm < 120;
  switch (feature) {
    case Feature::tcgen05: return has_tcgen05;
    case Feature::input_scale: return has_tcgen05 && sm < 110;
    case Feature::i8: return suffix == 'a' && (sm == 100 || sm == 110);
    case Feature::shift: return has_tcgen05 && suffix == 'a';
    case Feature::sparse_fp4: return has_tcgen05 && suffix == 'a' && sm != 107;
    case Feature::exclusive_alloc: return has_tcgen05 && kHasPtx94;
    case Feature::sm107: return has_tcgen05 && sm == 107;
    case Feature::sm107a:
    case Feature::sparse_fp4_v1: return suffix == 'a' && sm == 107;
    case Feature::ld_red: return has_tcgen05 && sm > 100;
    case Feature::k96: return suffix == 'a' && (sm == 103 || sm == 107);
    case Feature::setmaxnreg:
    case Feature::tensormap_replace:
    case Feature::tma_multicast: return suffix != 0;
    case Feature::cluster_launch_control: return sm >= 100;
    case Feature::narrow_floats:
    case Feature::multicast_cancel: return suffix != 0 && sm >= 100;
  }
  return false;
}

}  // namespace detail

/// Whether the target has a feature; false in the host's pass. In a kernel that is built for
/// several targets, test it with `if constexpr`.
template <Feature kFeature>
inline constexpr bool kTargetHas = detail::has(detail::kTarget, kFeature);

}  // namespace tcgen05
