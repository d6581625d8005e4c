#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

#include "sim/check/global/global_access.hpp"

namespace sim {

/// Tells the poison in fresh global memory from 0xFF bytes that the program wrote. It records only
/// the latter, with a bit for each, so ordinary data costs nothing.
class WrittenMemory {
 public:
  /// The bytes are unwritten from now on. Memory that was never noted here counts as written.
  void note_allocation(std::uint64_t begin, std::uint64_t bytes);
  void note_write(std::uint64_t begin, std::span<const std::byte> values);
  /// For a write whose values are not known.
  void note_write(std::uint64_t begin, std::uint64_t end);
  /// `values` has the whole granule's bytes, or is null if they are not known.
  void note_write(const Piece& piece, const std::byte* values);

  [[nodiscard]] bool is_in_noted_allocation(std::uint64_t address) const;
  /// Whether the poison value has been written to this byte.
  [[nodiscard]] bool has_written_poison(std::uint64_t address) const;

 private:
  static constexpr std::uint64_t kPageBytes = 4096;

  std::map<std::uint64_t, std::uint64_t> allocations_;  // The end of each.
  std::map<std::uint64_t, std::array<std::uint64_t, kPageBytes / 64>> pages_;
};

}  // namespace sim
