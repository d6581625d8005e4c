#include "sim/memory/tensor_box.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/findings/finding.hpp"
#include "sim/memory/shared_memory.hpp"
#include "sim/numerics/float_format.hpp"

namespace sim {
namespace {

using Element = TensorMap::Element;

// A run of this value reads as NaN in every float type of 16 bits or more.
constexpr std::uint16_t kNanFill = 0x7FF7;

void require_usable(const TensorMap& map, const TensorBox::Place& place) {
  const auto refuse = [](const std::string& message) {
    throw Fault("illegal-tensor-map", message);
  };
  if (const auto rule = map.broken_rule()) refuse("the tensor map is invalid: " + *rule);
  if (place.rank != map.rank)
    refuse(fmt::format("a copy of {} axes uses a map of {}", place.rank, map.rank));
  if (place.is_im2col != (map.kind == TensorMap::Kind::im2col))
    refuse("of a copy and its map, only one is for im2col");
  if (place.picks_rows && map.box[1] != 1) refuse("gather4 and scatter4 need a box of one row");
  if (map.interleave != 0) throw Unsupported("interleaved tensor maps are not modelled");
  if (map.steps[0] != 1)
    throw Unsupported("an element stride along the first axis is not modelled");
  if (map.swizzle_atomicity == 2)
    throw Unsupported("the swizzle that flips 8-byte halves is not modelled");
}

void round_to_tf32(std::byte* data, std::uint32_t bytes) {
  for (auto* word = reinterpret_cast<std::uint32_t*>(data); bytes > 0; bytes -= 4, ++word)
    *word = static_cast<std::uint32_t>(kTf32Format.encode(kF32Format.decode(*word))) << 13;
}

}  // namespace

TensorBox::TensorBox(const TensorMap& map, const Place& place, const GlobalMemory& memory)
    : map_(map) {
  require_usable(map, place);
  const std::int64_t column = place.coordinates[0];
  const std::int64_t bits = map.packed_bits();
  if (column * bits % 128 != 0)
    throw Fault("misaligned-address",
                fmt::format("a box must begin on 16 bytes, which element {} does not", column));

  const std::int64_t first = std::max<std::int64_t>(column, 0);
  const std::int64_t end = std::min(column + map.box[0], static_cast<std::int64_t>(map.extents[0]));
  row_bytes_ = static_cast<std::uint32_t>(map.box[0] * bits / 8);
  skipped_bytes_ = static_cast<std::uint32_t>((first - column) * bits / 8);
  inside_bytes_ = static_cast<std::uint32_t>(std::max<std::int64_t>(end - first, 0) * bits / 8);
  // Hopper writes the whole 16 bytes in which a row of the tensor ends.
  if (place.is_store) overrun_bytes_ = (16 - inside_bytes_ % 16) % 16;
  inside_bytes_ += overrun_bytes_;

  rows_ = {inside_bytes_ == 0 ? 0 : map.address + first * bits / 8};
  if (place.is_im2col) walk_pixels(place);
  for (int axis = 1; !place.is_im2col && axis < place.rank; ++axis) {
    std::vector<std::int64_t> coordinates;
    if (place.picks_rows)
      coordinates.assign(place.coordinates.begin() + 1, place.coordinates.end());
    for (int i = 0; !place.picks_rows && std::cmp_less(i, map.box[axis]); i += map.steps[axis])
      coordinates.push_back(std::int64_t{place.coordinates[axis]} + i);
    extend(axis, coordinates);
  }

  GlobalMemory::Allocation known;
  for_each_run([&](std::uint64_t address, std::uint32_t, std::uint32_t size) {
    if (!known.holds(address, size)) known = memory.require(address, size);
  });
}

void TensorBox::extend(int axis, const std::vector<std::int64_t>& coordinates) {
  if (std::uint64_t{bytes()} * coordinates.size() > kMaxSharedBytes)
    throw Fault("illegal-tensor-map", "the box is larger than shared memory");
  const std::vector<std::uint64_t> inner = std::exchange(rows_, {});
  for (const std::int64_t at : coordinates) {
    const bool inside = at >= 0 && std::cmp_less(at, map_.extents[axis]);
    for (const std::uint64_t row : inner)
      rows_.push_back(inside && row != 0 ? row + at * map_.strides[axis - 1] : 0);
  }
}

void TensorBox::walk_pixels(const Place& place) {
  if (row_bytes_ * map_.pixels > kMaxSharedBytes)
    throw Fault("illegal-tensor-map", "the box is larger than shared memory");
  const int images = place.rank - 1;  // That axis.
  const auto extent = [&](int axis) { return static_cast<std::int64_t>(map_.extents[axis]); };
  const auto is_past = [&](int axis, std::int64_t at) {
    return at >= extent(axis) + map_.upper_corner[axis - 1];
  };
  std::array<std::int64_t, TensorMap::kMaxRank> at{};
  std::ranges::copy(place.coordinates, at.begin());
  for (int axis = 1; axis < images; ++axis) {
    if (at[axis] < map_.lower_corner[axis - 1] || is_past(axis, at[axis]))
      throw Fault(
          "illegal-operand",
          fmt::format("coordinate {} of an im2col copy lies outside its map's corners", axis));
  }
  const std::uint64_t first = std::exchange(rows_, {}).front();
  for (int pixel = 0; pixel < map_.pixels; ++pixel) {
    std::uint64_t row = first;
    for (int axis = 1; axis <= images && row != 0; ++axis) {
      const std::int64_t moved = at[axis] + (axis < images ? place.offsets[axis - 1] : 0);
      row = moved >= 0 && moved < extent(axis) ? row + moved * map_.strides[axis - 1] : 0;
    }
    rows_.push_back(row);
    for (int axis = 1; axis <= images; ++axis) {
      at[axis] += map_.steps[axis];
      if (axis == images || !is_past(axis, at[axis])) break;
      at[axis] = map_.lower_corner[axis - 1];
    }
  }
}

std::vector<std::byte> TensorBox::gather(const StoreBuffer& memory) const {
  std::vector<std::byte> box(bytes());
  if (map_.fills_with_nan != 0)
    std::fill_n(reinterpret_cast<std::uint16_t*>(box.data()), box.size() / 2, kNanFill);
  for_each_run([&](std::uint64_t address, std::uint32_t offset, std::uint32_t size) {
    memory.read(address, &box[offset], size);
    if (map_.element == Element::tf32 || map_.element == Element::tf32_ftz)
      round_to_tf32(&box[offset], size);
  });
  return box;
}

}  // namespace sim
