#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <map>
#include <memory>

namespace sim {

/// Fills memory that nothing has written: a NaN in every float type that has one, and -1 as an
/// integer.
inline constexpr std::byte kPoison{0xFF};

/// The device's allocations. A device address is the host address of its storage.
class GlobalMemory {
 public:
  enum class Kind : std::uint8_t { device, host, managed, lent };

  struct Allocation {
    std::uint64_t begin = 0;
    std::uint64_t size = 0;
    Kind kind = Kind::device;

    [[nodiscard]] bool holds(std::uint64_t address, std::uint64_t bytes) const {
      return address - begin <= size && bytes <= size - (address - begin);
    }
  };

  /// Poisoned memory; null if there is not enough.
  std::byte* allocate(std::uint64_t size, Kind kind = Kind::device);
  /// Lets kernels reach memory of the program's, unless it overlaps an allocation.
  bool borrow(void* start, std::uint64_t size);
  /// Whether `start` was an allocation.
  bool release(const void* start);

  /// The allocation that holds these bytes, or null.
  [[nodiscard]] const Allocation* find(std::uint64_t address, std::uint64_t bytes) const;
  /// The same, but throws a Fault that describes the miss.
  [[nodiscard]] const Allocation& require(std::uint64_t address, std::uint64_t bytes) const;

  /// The storage at an address that has been checked.
  static std::byte* storage(std::uint64_t address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  struct Block {
    Allocation allocation;
    std::unique_ptr<void, void (*)(void*)> storage;
  };

  [[nodiscard]] const Allocation* at_or_before(std::uint64_t address) const;

  std::map<std::uint64_t, Block> blocks_;
};

}  // namespace sim
