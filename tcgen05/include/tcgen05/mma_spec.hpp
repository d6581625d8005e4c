/// @file
/// What an MMA computes. Plain C++20.
#pragma once

#include <cstdint>
#include <string>

#include <tcgen05/types.hpp>

namespace tcgen05 {

/// The `.kind` qualifier: the family of an MMA's input types. Under `f8f6f4` and `mxf8f6f4`, each
/// 16 values of fewer than 8 bits are padded to 16 bytes. `mxf4` and `mxf4nvf4` pack e2m1 densely.
enum class Kind : std::uint8_t { f16, tf32, f8f6f4, i8, ti16, mxf8f6f4, mxf4, mxf4nvf4 };

/// Every Kind.
inline constexpr Kind kKinds[] = {Kind::f16,  Kind::tf32,     Kind::f8f6f4, Kind::i8,
                                  Kind::ti16, Kind::mxf8f6f4, Kind::mxf4,   Kind::mxf4nvf4};

/// The type of the scale factors of a block-scaled MMA, and how many stored values of A share one.
/// The MX formats use `ue8m0_per32`, and nvfp4 uses `ue4m3_per16`. The last three need sm_107.
enum class Scaling : std::uint8_t {
  none,
  ue8m0_per32,
  ue8m0_per16,
  ue4m3_per16,
  ue4m3_per32,
  ue5m3_per16,
  ue5m3_per32
};

/// How many stored values of A share a scale.
TCGEN05_HOST_DEVICE constexpr int values_per_scale(Scaling scaling) {
  return scaling == Scaling::ue8m0_per32 || scaling == Scaling::ue4m3_per32 ||
                 scaling == Scaling::ue5m3_per32
             ? 32
             : 16;
}

/// The kind's spelling in PTX.
TCGEN05_HOST_DEVICE constexpr const char* name_of(Kind kind) {
  constexpr const char* kNames[] = {"f16",  "tf32",     "f8f6f4", "i8",
                                    "ti16", "mxf8f6f4", "mxf4",   "mxf4nvf4"};
  return kNames[static_cast<int>(kind)];
}

/// The kind that multiplies elements of this type unscaled. fp32 storage is multiplied as tf32.
TCGEN05_HOST_DEVICE constexpr Kind kind_of(Type type) {
  if (type >= Type::s32) return type == Type::s1z4m11 ? Kind::ti16 : Kind::i8;
  if (bits_of(type) == 32) return Kind::tf32;
  return bits_of(type) == 16 ? Kind::f16 : Kind::f8f6f4;
}

/// The fastest kind that multiplies these types with this scaling.
TCGEN05_HOST_DEVICE constexpr Kind kind_of(Type a, Type b, Scaling scaling) {
  if (scaling == Scaling::none) return kind_of(a);
  if (scaling != Scaling::ue8m0_per32) return Kind::mxf4nvf4;
  return a == Type::e2m1 && b == Type::e2m1 ? Kind::mxf4 : Kind::mxf8f6f4;
}

/// What an MMA computes: D (M x N) = A (M x K) times B (N x K) transposed.
struct MmaSpec {
  int m = 0;            ///< Rows of D, counting both CTAs of a pair.
  int n = 0;            ///< Columns of D.
  Type a = Type::bf16;  ///< The type of A.
  Type b = a;           ///< The type of B.
  // nvcc 13.0 cannot evaluate a second default that calls a function, so this one avoids kind_of.
  Type d = a >= Type::s32 ? Type::s32 : Type::fp32;  ///< The type of the accumulator.
  Major a_major = Major::k;                          ///< Must be Major::k when A is in TMEM.
  Major b_major = Major::k;                          ///< The contiguous index of B.
  bool negate_a = false;                             ///< Multiplies A by -1.
  bool negate_b = false;                             ///< Multiplies B by -1.
  CtaGroup cta_group = CtaGroup::one;                ///< One CTA or a pair.
  bool sparse = false;                 ///< `.sp`: half of A is zeros and not stored, so K doubles.
  bool weight_stationary = false;      ///< `.ws`: B, not A, may stay in a collector.
  Scaling scaling = Scaling::none;     ///< `.block_scale`
  Kind kind = kind_of(a, b, scaling);  ///< Set it only to run scaled e2m1 under another kind.
  bool saturate = false;               ///< Clamps integer results, which otherwise wrap.
  int sparsity_selector = 0;           ///< Picks the metadata among its cells, for f16 and tf32.
  int a_scale_id = 0;                  ///< The byte of a cell at which a row's scales begin.
  int b_scale_id = 0;                  ///< The same for B.
  int max_shift = 0;                   ///< The largest column shift with which `.ws` will reuse B.
  bool k96 = false;                    ///< K is 96, not 64. For e2m1 on sm_103a and sm_107a.
  /// Of a sparse MMA of kind mxf4 or mxf4nvf4. sm_107a has only version 1, and the others only 0.
  int sparsity_version = 0;
  bool double_k = false;  ///< K is twice the usual. For floats of up to 8 bits, on sm_107.
  /// A's scales lie each in its row's lane, and not once in each 32 lanes. On sm_107.
  bool a_scales_in_128_lanes = false;

  /// Compares every field.
  friend constexpr bool operator==(const MmaSpec&, const MmaSpec&) = default;
};

/// The K of one dense MMA, which takes 32 bytes from each row. e2m1 counts as packed densely.
TCGEN05_HOST_DEVICE constexpr int mma_k(Type type) {
  return bits_of(type) == 6 ? 32 : 256 / bits_of(type);
}

/// The K of one MMA.
TCGEN05_HOST_DEVICE constexpr int mma_k(const MmaSpec& spec) {
  const int dense = spec.kind >= Kind::mxf4 ? 64 : bits_of(spec.a) < 8 ? 32 : mma_k(spec.a);
  return spec.k96 ? 96 : dense * (spec.sparse ? 2 : 1) * (spec.double_k ? 2 : 1);
}

/// How many scale factors each row of A or B has in one MMA.
TCGEN05_HOST_DEVICE constexpr int scales_per_row(const MmaSpec& spec) {
  if (spec.scaling == Scaling::none) return 0;
  return mma_k(spec) / (spec.sparse ? 2 : 1) / values_per_scale(spec.scaling);
}

/// The spec in words, such as "128 x 64 x 16, K-major bf16 times MN-major bf16 into fp32".
std::string describe(const MmaSpec& spec);

}  // namespace tcgen05
