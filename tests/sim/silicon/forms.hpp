#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace silicon {

/// What the input words are made of.
enum class Inputs : std::uint8_t { integers, f64, f32, f16, bf16 };

/// PTX statements that run in each thread of CTAs of 128.
///
/// They read the inputs a, b, c and d, each as 64, 32 or 16 bits (`a64`, `a32`, `a16`), and the
/// predicate `p`. They write any of `r64`, `r32`, `r16` and `rp`. The CTA's shared memory, at
/// `shared`, holds all of its inputs; `mine` is the address of the thread's own 32 bytes there, and
/// `cell` that of eight bytes of global memory which hold a64. What both then hold counts as a
/// result too.
struct Form {
  std::string name;
  Inputs inputs;
  std::string statements;
};

std::vector<Form> all_forms();

}  // namespace silicon
