/// @file
/// The coordinates of a matrix element, and the search for the element at an offset. Plain C++20.
#pragma once

#include <cstdint>

#include <layout/algebra.hpp>
#include <tcgen05/types.hpp>

namespace layout {

using tcgen05::Accumulate;
using tcgen05::CtaGroup;
using tcgen05::Major;
using tcgen05::Shape;
using tcgen05::Swizzle;
using tcgen05::Type;

/// An element of a matrix. The default stands for none.
struct Element {
  int row = -1;     ///< From 0.
  int column = -1;  ///< From 0.

  /// Whether there is one.
  [[nodiscard]] TCGEN05_HOST_DEVICE constexpr bool exists() const { return row >= 0; }
  /// Compares every field.
  friend constexpr bool operator==(const Element&, const Element&) = default;
};

namespace detail {

TCGEN05_HOST_DEVICE constexpr void require_laid_out(Type type) {
  require(bits_of(type) != 6, "6-bit types are padded in groups of 16: lay their bytes out as u8");
}

// Whether a tile of `T` holds elements of `type`. tf32 is stored as float.
template <class T>
TCGEN05_HOST_DEVICE constexpr bool stores(Type type) {
  return tcgen05::kTypeOf<T> == (type == Type::tf32 ? Type::fp32 : type);
}

TCGEN05_HOST_DEVICE constexpr Element element_at(const Layout& matrix, std::int64_t offset) {
  const std::int64_t index = index_of(matrix, offset);
  const std::int64_t rows = matrix[0].size();
  return index < 0 ? Element{}
                   : Element{.row = static_cast<int>(index % rows),
                             .column = static_cast<int>(index / rows)};
}

}  // namespace detail
}  // namespace layout
