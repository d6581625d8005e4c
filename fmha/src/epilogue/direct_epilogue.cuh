#pragma once

#include <tcgen05/store_map.hpp>

#include "epilogue/output.cuh"
#include "load/tensor_maps.hpp"
#include "problem/call.hpp"

namespace fmha::detail {

/// The Epilogue that writes each row straight to `out` and `lse`. kernel/concepts.cuh explains the
/// members.
template <class Config>
class DirectEpilogue {
 public:
  struct Storage {};

  void plan(const Call& /*call*/, const auto& /*scheduler*/, WorkspaceArena& /*workspace*/) {}

  /// The rows of a stage must be a box: some heads of one token, or all the heads of some tokens.
  Status prepare(const Call& call, QueryBox query_box) {
    has_map_ = false;
    if constexpr (Config::kStagedColumns > 0) {
      constexpr layout::SmemLayout kStage = Config::stage_layout();
      const int heads = std::min(query_box.heads, kStage.rows);
      has_map_ =
          !call.problem.out_is_fp32 && query_box.heads % heads == 0 && kStage.rows % heads == 0;
      if (has_map_)
        return encode(
            query_map(kStage, call.arguments.out, {.heads = heads, .tokens = kStage.rows / heads}),
            map_);
    }
    return {};
  }

  [[nodiscard]] TCGEN05_DEVICE bool writes_fp32(const Problem& problem,
                                                const auto& /*work*/) const {
    return problem.out_is_fp32;
  }

  /// In a ragged work tile, a box that ran past the last row would overwrite a neighbour's.
  template <class WorkTile>
  [[nodiscard]] TCGEN05_DEVICE bool may_stage(const WorkTile& work, int tile, int last_row) const {
    return !WorkTile::kIsRagged || (has_map_ && work.row(tile, last_row).exists);
  }
  [[nodiscard]] TCGEN05_DEVICE const tcgen05::StoreMap& map() const { return map_; }

  template <class Element>
  [[nodiscard]] TCGEN05_DEVICE OutputRow<Element> output(const Problem& problem, const auto& work,
                                                         QueryRow row, int column) const {
    column += work.first_value();
    return {.columns = row.exists ? problem.value_dim - column : 0,
            .start = static_cast<Element*>(problem.out) +
                     offset_of(problem.out_strides, work.in_tensor(row)) + column};
  }

  TCGEN05_DEVICE void write_lse(const Problem& problem, const auto& work, QueryRow row,
                                Lse lse) const {
    if (row.exists && work.first_value() == 0) store_lse(problem, work.in_tensor(row), lse.rest);
  }

  TCGEN05_DEVICE void finish(const Problem& /*problem*/, const auto& /*scheduler*/,
                             Storage& /*storage*/, int /*warp*/, int /*warps*/) const {}

 private:
  tcgen05::StoreMap map_;
  bool has_map_;
};

}  // namespace fmha::detail
