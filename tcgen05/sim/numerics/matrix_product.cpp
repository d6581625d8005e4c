#include "sim/numerics/matrix_product.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "sim/numerics/dot_product.hpp"

namespace sim {
namespace {

using std::size_t;

constexpr size_t kTile = kMaxMmaExtent;
constexpr int kStep = 16;

size_t tiles_in(size_t extent) { return (extent + kTile - 1) / kTile; }

// A tile's rows of A or columns of B, from some place along K on.
struct Panel {
  const std::uint16_t* start;
  size_t extent;
  size_t stride;
  size_t depth_stride;

  [[nodiscard]] int padded_extent() const { return static_cast<int>(extent + 7) / 8 * 8; }

  void decode(size_t first, size_t end, const FloatFormat& format, Factors& factors) const {
    OperandCodes& raw = MmaScratch::of_this_thread().codes;
    for (size_t k = 0; k < kStep; ++k) {
      std::fill_n(raw.codes[k], padded_extent(), 0);
      for (size_t i = 0; first + k < end && i < extent; ++i)
        raw.codes[k][i] = start[i * stride + (first + k) * depth_stride];
    }
    factors.decode(raw, {.format = format}, padded_extent(), kStep, false);
  }
};

}  // namespace

size_t MatrixProduct::tiles() const { return tiles_in(m) * tiles_in(n); }

void MatrixProduct::compute_tile(size_t tile) const {
  const size_t top = tile / tiles_in(n) * kTile;
  const size_t left = tile % tiles_in(n) * kTile;
  const Panel rows{
      .start = a + top * k, .extent = std::min(kTile, m - top), .stride = k, .depth_stride = 1};
  const Panel columns{
      .start = b + left, .extent = std::min(kTile, n - left), .stride = 1, .depth_stride = n};
  MmaScratch& scratch = MmaScratch::of_this_thread();
  std::vector<std::array<std::uint32_t, kTile>> sums(rows.extent);
  for (size_t first = 0; first < k; first += kStep) {
    rows.decode(first, k, format, scratch.a);
    columns.decode(first, k, format, scratch.b);
    for (size_t row = 0; row < rows.extent; ++row) {
      const RowProduct product{.a = scratch.a,
                               .row = static_cast<int>(row),
                               .b = scratch.b,
                               .first = 0,
                               .count = columns.padded_extent(),
                               .depth = kStep};
      product.add_to(sums[row].data(), Sum::f32);
    }
  }
  for (size_t row = 0; row < rows.extent; ++row)
    std::memcpy(d + (top + row) * n + left, sums[row].data(), columns.extent * sizeof(float));
}

}  // namespace sim
