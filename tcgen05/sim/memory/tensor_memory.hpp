#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <vector>

namespace sim {

inline constexpr int kTmemLanes = 128;
inline constexpr int kTmemColumns = 512;
/// The 32 bytes of a row that one MMA takes from A, and that a shift moves.
inline constexpr int kRowColumns = 8;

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

  /// Moves 31 lanes of 32 bytes each one lane toward `origin`. The last lane keeps its cells.
  void shift_down(TmemAddress origin);

  /// The first of `count` poisoned columns, if that many are free. An exclusive allocation is
  /// alone.
  std::optional<std::uint32_t> allocate(std::uint32_t count, bool is_exclusive);
  /// Frees columns and poisons them.
  void release(std::uint32_t column, std::uint32_t count);
  [[nodiscard]] std::uint64_t allocated_columns() const { return allocated_.count(); }

 private:
  std::vector<std::uint32_t> cells_;  // Empty until first use, since most kernels have none.
  std::bitset<kTmemColumns> allocated_;
  bool is_exclusive_ = false;  // Of the latest allocation.
};

}  // namespace sim
