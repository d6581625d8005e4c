#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

namespace sim {

inline constexpr int kTmemLanes = 128;
inline constexpr int kTmemColumns = 512;

struct TmemAddress {
  explicit TmemAddress(std::uint32_t bits)
      : lane(static_cast<int>(bits >> 16)), column(static_cast<int>(bits & 0xFFFF)) {}

  int lane;
  int column;
};

/// One CTA's tensor memory.
class TensorMemory {
 public:
  /// Throws a Fault unless a rectangle of cells exists.
  static void require(int lane, int lanes, int column, int columns);

  /// The cells of a lane.
  std::uint32_t* operator[](int lane);

  /// The first of `count` poisoned columns, if that many are free.
  std::optional<std::uint32_t> allocate(std::uint32_t count);
  /// Frees columns and poisons them.
  void release(std::uint32_t column, std::uint32_t count);

 private:
  std::vector<std::uint32_t> cells_;  // Empty until first use, since most kernels have none.
  std::bitset<kTmemColumns> allocated_;
};

}  // namespace sim
