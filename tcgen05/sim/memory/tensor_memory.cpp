#include "sim/memory/tensor_memory.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "sim/findings/finding.hpp"

namespace sim {
namespace {

constexpr std::uint32_t kPoisonCell = ~std::uint32_t{0};
// Keeps the lanes from all falling in the same sets of the CPU's cache.
constexpr std::size_t kLaneStride = kTmemColumns + 16;

std::bitset<kTmemColumns> columns(std::uint32_t first, std::uint32_t count) {
  return std::bitset<kTmemColumns>().set() >> (kTmemColumns - count) << first;
}

}  // namespace

void TensorMemory::require(int lane, int lanes, int column, int columns) {
  if (lane + lanes > kTmemLanes || column + columns > kTmemColumns) {
    throw Fault("tmem-out-of-bounds",
                fmt::format("lanes {}..{}, columns {}..{} lie outside the 128 lanes and 512 "
                            "columns of tensor memory",
                            lane, lane + lanes - 1, column, column + columns - 1));
  }
}

std::uint32_t* TensorMemory::operator[](int lane) {
  if (cells_.empty()) cells_.assign(kTmemLanes * kLaneStride, kPoisonCell);
  return &cells_[lane * kLaneStride];
}

void TensorMemory::shift_down(TmemAddress origin) {
  for (int lane = origin.lane; lane < origin.lane + 31; ++lane)
    std::copy_n((*this)[lane + 1] + origin.column, kRowColumns, (*this)[lane] + origin.column);
}

std::optional<std::uint32_t> TensorMemory::allocate(std::uint32_t count, bool is_exclusive) {
  if ((is_exclusive || is_exclusive_) && allocated_.any()) return std::nullopt;
  is_exclusive_ = is_exclusive;
  for (std::uint32_t first = 0; first < kTmemColumns; first += count) {
    if ((allocated_ & columns(first, count)).none()) {
      allocated_ |= columns(first, count);
      return first;
    }
  }
  return std::nullopt;
}

void TensorMemory::release(std::uint32_t column, std::uint32_t count) {
  allocated_ &= ~columns(column, count);
  for (int lane = 0; lane < kTmemLanes; ++lane)
    std::fill_n((*this)[lane] + column, count, kPoisonCell);
}

}  // namespace sim
