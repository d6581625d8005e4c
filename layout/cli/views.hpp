#pragma once

#include <layout/layout.hpp>

// What a tensor that was pasted from another tool means to the questions.
namespace layout::cli {

/// The matrix in tensor memory that a view with an element type stands for.
Fragment to_fragment(const ParsedTensor& view);

struct Comparison : Agreement {
  int elements_per_cell =
      1;  // Above 1 if one view's 32-bit elements were unpacked into the other's.
};

/// agree() for two views, of which one may lack a type.
Comparison compare(const ParsedTensor& writer, const ParsedTensor& reader);

/// From each lane to the address of its first byte. Offsets with no stated unit are bytes already.
Layout in_bytes(const ParsedTensor& access);
/// The bytes that a lane moves by default: one element, or else 4.
int lane_width(const ParsedTensor& access);

}  // namespace layout::cli
