#pragma once

#include <cuda.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace silicon {

/// What the input words are made of.
enum class Inputs : std::uint8_t { integers, f64, f32, f16, bf16 };

/// A tensor map, or none if it has no extents.
struct Box {
  CUtensorMapDataType type = CU_TENSOR_MAP_DATA_TYPE_UINT16;
  std::vector<cuuint64_t> extents{};
  std::vector<cuuint64_t> strides{};
  std::vector<cuuint32_t> box{};
  std::vector<cuuint32_t> steps{};
  int swizzle = 0;
  bool fills_with_nan = false;
};

/// How far the ISA lets an approximate result stray: the larger of these two.
struct Bound {
  double relative = 0;
  double absolute = 0;
};

/// PTX statements that run in each thread of CTAs of 128.
///
/// They read the inputs a, b, c and d, each as 64, 32 or 16 bits (`a64`, `a32`, `a16`), and the
/// predicate `p`. They write any of `r64`, `r32`, `r16` and `rp`. The CTA's shared memory, at
/// `shared`, holds all of its inputs; `mine` is the address of the thread's own 32 bytes there, and
/// `cell` that of eight bytes of global memory which hold a64. What both then hold counts as a
/// result too.
///
/// A form with a box runs in one cluster of two CTAs instead. There, `tensor` is 16 KiB of inputs
/// in global memory, `map` its tensor map, and `shared` 8 KiB more; `bar` is an mbarrier of count
/// 1; `peer` and `peer_bar` are the other CTA's; `spare` and `spare_map` have room for a map; and
/// `first` holds in one thread. Both memories, `r64`, `r32` and the predicate `done` are the
/// result.
struct Form {
  std::string name;
  Inputs inputs;
  std::string statements;
  std::optional<Box> box{};
  std::optional<Bound> bound{};
};

std::vector<Form> matrix_forms();
std::vector<Form> copy_forms();
std::vector<Form> all_forms();

}  // namespace silicon
