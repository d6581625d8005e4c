// The command that shows attention's P as CuTe sees it, and checks the P V tiler.

#include <fmt/core.h>

#include <algorithm>

#include "request.hpp"

namespace layout::cli {
namespace {

// One CTA's rows of a fragment, in elements.
Layout rows_of(const Fragment& fragment) {
  Layout rows = fragment.cta_group == CtaGroup::two ? fragment.bits[0][0] : fragment.bits[0];
  for (int i = 0; i < rows.leaf_count; ++i) rows.leaves[i].stride /= bits_of(fragment.type);
  return rows;
}

// CuTe's form for an MMA's operand: (one instruction's (M,N), instructions along M, along N).
Layout partitioned(const Layout& rows, int instruction_n, const Layout& steps) {
  return nest(nest(rows, strided(instruction_n, 1)), Layout{}, steps);
}

Layout steps_over(int extent, int step) {
  return extent <= step ? Layout{} : strided((extent + step - 1) / step, step);
}

// CuTe shapes A like its tile in shared memory, whose swizzled rows hold up to four steps of K.
Layout k_steps(int keys, int step) {
  const int count = keys / step;
  const int in_row = count % 4 == 0 ? 4 : 2 - count % 2;
  if (in_row == 1 || in_row == count) return steps_over(keys, step);
  return logical_divide(steps_over(keys, step), strided(in_row, 1));
}

std::string fix_for(int dim, tcgen05::MmaSpec instruction, Extents tiler) {
  constexpr int kWidestMma = 256;
  if (check_tile(instruction, tiler) && dim % tiler.n == 0) {
    return dim == tiler.n ? "none"
                          : fmt::format("none, if the kernel takes V in {} tiles", dim / tiler.n);
  }
  tiler.n = dim;
  instruction.n = dim > kWidestMma ? dim / 2 : dim;
  const std::string verdict = to_string(check_tile(instruction, tiler));
  return instruction.n == dim ? fmt::format("N = {} for both: {}", dim, verdict)
                              : fmt::format("N = {} for the tiler, {} for the instruction: {}", dim,
                                            instruction.n, verdict);
}

}  // namespace

// The defaults are a common mistake: P V's tiler is Q K^T's (128,128,64) with N and K swapped, but
// the instruction keeps Q K^T's shape.
Answer answer_p_views(const Request& request) {
  const bool is_example = request.extents.empty() && request.instruction.empty();
  const std::vector<int> mnk =
      request.extents.empty() ? std::vector{128, 64, 128} : request.extents;
  const std::vector<int> mn = is_example ? std::vector{128, 128} : request.instruction;
  const Extents tiler{.m = mnk[0], .n = mnk[1], .k = mnk[2]};
  const Type type = request.type.value_or(Type::bf16);
  const CtaGroup group = mn[0] == 256 ? CtaGroup::two : request.group();
  const tcgen05::MmaSpec instruction{.m = mn[0], .n = mn[1], .a = type, .cta_group = group};
  const TileCheck check = check_tile(instruction, tiler);

  const int column = request.p_column;
  const int per_cell = 32 / bits_of(type);
  const Fragment s = c_fragment({.m = instruction.m, .n = tiler.k, .cta_group = group});
  const Fragment p = a_fragment(
      {.m = instruction.m, .n = tiler.k, .type = type, .column = column, .cta_group = group});
  const std::string scores = to_string(partitioned(rows_of(s), tiler.k, {}));
  const std::string output =
      to_string(partitioned(rows_of(s), instruction.n, steps_over(tiler.n, instruction.n)));
  const int step = tcgen05::mma_k(type);
  const std::string written = fmt::format(
      "{} in fp32, at offset {}", to_string(nest(rows_of(s), strided(p.column_count, 1))), column);
  const std::string read = fmt::format(
      "{} in {}, at offset {}", to_string(partitioned(rows_of(p), step, k_steps(tiler.k, step))),
      name_of(type), column * per_cell);

  Request views;
  views.words = {written, read};

  Json facts;
  facts[scores == output ? "tStS, tOtO" : "tStS"] = scores + " in fp32";
  if (scores != output) facts["tOtO"] = output + " in fp32";
  facts["tStS_P"] = written;
  facts["tOrP"] = read;
  facts["views of P"] = answer_agree(views).facts["reason"];
  facts["P[m,k]"] = fmt::format(
      "lane {}, column {} + k{}",
      instruction.m == 64      ? "32 * (m/16) + m%16"
      : group == CtaGroup::two ? "m%128 of CTA m/128"
                               : "m",
      column,
      per_cell == 1 ? ""
                    : fmt::format("/{0}, {1} k%{0}", per_cell, per_cell == 2 ? "half" : "part"));
  facts["PV tiler"] = fmt::format("({},{},{}){}", tiler.m, tiler.n, tiler.k,
                                  is_example ? " at every head dim" : "");
  facts["fault"] = check ? Json() : Json(to_string(check));
  const std::vector<int> usual_dims = is_example ? std::vector{64, 128, 256} : std::vector{tiler.n};
  for (const int dim : request.dims.empty() ? usual_dims : request.dims) {
    facts["head_dims"].push_back({{"head_dim", dim},
                                  {"columns_of_V_in_the_tile", std::min(dim, tiler.n)},
                                  {"instruction_N", instruction.n},
                                  {"fix", fix_for(dim, instruction, tiler)}});
  }
  return {.facts = facts, .is_fault = !is_example && !check};
}

}  // namespace layout::cli
