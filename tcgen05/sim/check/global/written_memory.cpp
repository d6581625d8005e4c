#include "sim/check/global/written_memory.hpp"

#include <algorithm>
#include <cstring>

#include "sim/memory/global_memory.hpp"

namespace sim {

void WrittenMemory::note_allocation(std::uint64_t begin, std::uint64_t bytes) {
  const std::uint64_t end = begin + bytes;
  allocations_.erase(allocations_.lower_bound(begin), allocations_.lower_bound(end));
  allocations_[begin] = end;
  for (auto page = pages_.lower_bound(begin / kPageBytes);
       page != pages_.end() && page->first * kPageBytes < end; ++page) {
    const std::uint64_t first = page->first * kPageBytes;
    for (std::uint64_t at = std::max(begin, first); at < std::min(end, first + kPageBytes); ++at)
      page->second[at % kPageBytes / 64] &= ~(std::uint64_t{1} << at % 64);
  }
}

void WrittenMemory::note_write(std::uint64_t begin, std::span<const std::byte> values) {
  // A byte that holds another value is known to be written, so marking it too does no harm.
  constexpr std::size_t kStep = 256;
  for (std::size_t at = 0; at < values.size(); at += kStep) {
    const std::size_t count = std::min(kStep, values.size() - at);
    if (std::memchr(&values[at], static_cast<int>(kPoison), count) != nullptr)
      note_write(begin + at, begin + at + count);
  }
}

void WrittenMemory::note_write(std::uint64_t begin, std::uint64_t end) {
  for (std::uint64_t count = 0; begin < end; begin += count) {
    count = std::min(end - begin, 64 - begin % 64);
    pages_[begin / kPageBytes][begin % kPageBytes / 64] |= ~std::uint64_t{0} >> (64 - count)
                                                                                    << begin % 64;
  }
}

void WrittenMemory::note_write(const Piece& piece, const std::byte* values) {
  static_assert(kGranuleBytes == 64, "a granule's mask is one word of a page");
  if (values != nullptr) {
    const std::byte* end = values + std::bit_width(piece.mask);
    if (std::find(values + std::countr_zero(piece.mask), end, kPoison) == end) return;
  }
  pages_[piece.granule / kPageBytes][piece.granule % kPageBytes / 64] |= piece.mask;
}

bool WrittenMemory::is_in_noted_allocation(std::uint64_t address) const {
  const auto after = allocations_.upper_bound(address);
  return after != allocations_.begin() && address < std::prev(after)->second;
}

bool WrittenMemory::has_written_poison(std::uint64_t address) const {
  const auto page = pages_.find(address / kPageBytes);
  return page != pages_.end() && (page->second[address % kPageBytes / 64] >> address % 64 & 1) != 0;
}

}  // namespace sim
