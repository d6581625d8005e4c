#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <layout/layout.hpp>

#include "answer.hpp"
#include "arguments.hpp"

namespace layout::cli {

/// Every option of every command.
struct Request {
  std::vector<std::string> words;  // The positional arguments.
  bool values = false;
  int m = 128;
  int n = 128;
  int column = 0;
  int lane = 0;
  int cta_group = 1;
  bool weight_stationary = false;
  std::optional<Type> type;
  int rows = 0;
  int columns = 0;
  Major major = Major::k;
  std::optional<Swizzle> swizzle;
  Operand operand = Operand::a;
  int scales = 1;
  int id = 0;
  Shape shape = Shape::k32x32b;
  int repeats = 1;
  bool packed = false;
  std::optional<int> half_split;
  tcgen05::Kind kind = tcgen05::Kind::f16;
  std::optional<int> width;
  int p_column = 32;
  std::vector<int> at;            // An element, to find its place.
  std::vector<int> place;         // A place, to find its element.
  std::vector<int> extents;       // A tile's M, N and K.
  std::vector<int> instruction;   // An MMA's M and N.
  std::vector<int> dims;          // Head dims.
  std::vector<int> tensor_shape;  // For a Triton encoding.

  [[nodiscard]] CtaGroup group() const { return static_cast<CtaGroup>(cta_group); }
};

// These say where each element is stored.
Answer answer_c_fragment(const Request& request);
Answer answer_a_fragment(const Request& request);
Answer answer_p_fragment(const Request& request);
Answer answer_scale_fragment(const Request& request);
Answer answer_transfer(const Request& request);
Answer answer_wgmma(const Request& request);
Answer answer_smem(const Request& request);

// These evaluate, compare or check.
Answer answer_eval(const Request& request);
Answer answer_descriptor(const Request& request);
Answer answer_agree(const Request& request);
Answer answer_plan(const Request& request);
Answer answer_tile(const Request& request);
Answer answer_banks(const Request& request);
Answer answer_p_views(const Request& request);

}  // namespace layout::cli
