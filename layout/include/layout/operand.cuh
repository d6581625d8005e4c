/// @file
/// The operands of a typed MMA: a tile, perhaps with metadata and with scales.
#pragma once

#include <layout/metadata_tile.cuh>
#include <layout/scale_tile.cuh>
#include <layout/smem_matrix.cuh>
#include <layout/tmem_tile.cuh>

namespace layout {
namespace detail {

struct OperandForm {
  Type type;
  int rows;     // In one CTA.
  int columns;  // As stored.
  Major major = Major::k;
  bool is_in_tmem = false;
  bool is_sparse = false;
  ScaleLayout scales{};
};

// `Tile` is a reference to a tile in shared memory, or a TmemTile.
template <OperandForm kTheForm, class Tile>
struct MmaOperand {
  static constexpr OperandForm kForm = kTheForm;

  Tile tile;
  tcgen05::Address metadata{};
  tcgen05::Address scales{};

  // From a stored column on.
  [[nodiscard]] TCGEN05_DEVICE auto values(int column) const {
    if constexpr (kTheForm.is_in_tmem) {
      return tile.address(column);
    } else {
      return tile.descriptor(0, column);
    }
  }
};

template <SmemMatrix Tile>
TCGEN05_HOST_DEVICE auto operand(const Tile& tile) {
  constexpr SmemLayout kShape = Tile::kShape;
  return MmaOperand<OperandForm{.type = kShape.type,
                                .rows = kShape.rows,
                                .columns = kShape.columns,
                                .major = kShape.major},
                    const Tile&>{tile};
}

template <class T, Fragment kFragment>
TCGEN05_HOST_DEVICE auto operand(TmemTile<T, kFragment> tile) {
  return MmaOperand<OperandForm{.type = kFragment.type,
                                .rows = rows_per_cta(kFragment),
                                .columns = kFragment.n(),
                                .is_in_tmem = true},
                    TmemTile<T, kFragment>>{tile};
}

template <OperandForm kForm, class Tile>
TCGEN05_HOST_DEVICE auto operand(const MmaOperand<kForm, Tile>& whole) {
  return whole;
}

TCGEN05_HOST_DEVICE constexpr OperandForm with_metadata(OperandForm form) {
  form.is_sparse = true;
  return form;
}

TCGEN05_HOST_DEVICE constexpr OperandForm with_scales(OperandForm form, ScaleLayout scales) {
  form.scales = scales;
  return form;
}

}  // namespace detail

/// A sparse A, of which `stored` holds half the columns. Use it within the call of mma().
template <class Stored, class T, int kStoredColumns>
TCGEN05_DEVICE auto sparse(const Stored& stored, TmemMetadata<T, kStoredColumns> metadata) {
  const auto plain = detail::operand(stored);
  using Plain = decltype(plain);
  static_assert(detail::stores<T>(Plain::kForm.type) && Plain::kForm.columns == kStoredColumns,
                "the metadata must be for A's type and its stored columns");
  return detail::MmaOperand<detail::with_metadata(Plain::kForm), decltype(plain.tile)>{
      .tile = plain.tile, .metadata = metadata.base, .scales = plain.scales};
}

/// A block-scaled A or B. `values` is a tile, or a sparse() one. Use it within the call of mma().
template <class Values, ScaleLayout kLayout>
TCGEN05_DEVICE auto scaled(const Values& values, TmemScales<kLayout> scales) {
  const auto plain = detail::operand(values);
  return detail::MmaOperand<detail::with_scales(decltype(plain)::kForm, kLayout),
                            decltype(plain.tile)>{
      .tile = plain.tile, .metadata = plain.metadata, .scales = scales.base};
}

}  // namespace layout
