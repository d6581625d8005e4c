#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "sim/memory/global_memory.hpp"

namespace sim {

/// A cluster's view of global memory. While clusters run side by side on the host's cores, each
/// keeps its stores here, so that none sees another's before the round ends. Without that, the
/// results of a racy kernel would depend on the host's timing and not on the seed alone.
///
/// All addresses have been checked.
class StoreBuffer {
 public:
  /// Holds stores back from now on.
  void open() { is_open_ = true; }
  /// Writes what it holds to memory. Later stores go there directly.
  void commit();

  void write(std::uint64_t address, const std::byte* from, std::size_t bytes);
  void read(std::uint64_t address, std::byte* to, std::size_t bytes) const;
  [[nodiscard]] std::byte at(std::uint64_t address) const {
    std::byte value = *GlobalMemory::storage(address);
    if (may_hold(address, 1)) read(address, &value, 1);
    return value;
  }
  /// Whether a read of these bytes might differ from what memory holds.
  [[nodiscard]] bool may_hold(std::uint64_t address, std::size_t bytes) const {
    return address < end_ && address + bytes > begin_;
  }

 private:
  static constexpr std::size_t kLineBytes = 128;

  struct Line {
    std::array<std::byte, kLineBytes> bytes;
    std::bitset<kLineBytes> written;
  };

  bool is_open_ = false;
  std::unordered_map<std::uint64_t, Line> lines_;  // By address.
  std::uint64_t begin_ = UINT64_MAX;               // All lines lie between these two.
  std::uint64_t end_ = 0;
};

}  // namespace sim
