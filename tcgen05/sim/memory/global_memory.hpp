#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

namespace sim {

/// Fills memory that nothing has written: a NaN in every float type that has one, and -1 as an
/// integer.
inline constexpr std::byte kPoison{0xFF};

/// The device's allocations. A device address is the host address of its storage.
class GlobalMemory {
 public:
  enum class Kind : std::uint8_t {
    device,
    variable,  // A module's, which starts with its initial value.
    pinned,
    managed,
    registered,  // The program's own.
  };

  struct Allocation {
    std::uint64_t begin = 0;
    std::uint64_t size = 0;
    Kind kind = Kind::device;

    [[nodiscard]] bool holds(std::uint64_t address, std::uint64_t bytes) const {
      return address - begin <= size && bytes <= size - (address - begin);
    }
    [[nodiscard]] bool is_host_visible() const { return kind >= Kind::pinned; }
  };

  GlobalMemory() = default;
  GlobalMemory(const GlobalMemory&) = delete;
  GlobalMemory& operator=(const GlobalMemory&) = delete;
  ~GlobalMemory();

  /// Poisoned memory on pages of its own; null if there is not enough. A large allocation costs
  /// only the pages that are written.
  std::byte* allocate(std::uint64_t size, Kind kind = Kind::device);
  /// Lets kernels reach memory of the program's, unless it overlaps an allocation.
  bool borrow(void* start, std::uint64_t size);
  /// Whether `start` was an allocation.
  bool release(const void* start);
  /// Zeroes bytes that have been checked. Whole pages then cost nothing until they are written.
  void clear(std::byte* start, std::uint64_t size);
  /// The size of all allocations of Kind::device.
  [[nodiscard]] std::uint64_t device_bytes() const { return device_bytes_; }

  /// The allocation that holds these bytes, or null.
  [[nodiscard]] const Allocation* find(std::uint64_t address, std::uint64_t bytes) const;
  /// The same, but throws a Fault that describes the miss.
  [[nodiscard]] const Allocation& require(std::uint64_t address, std::uint64_t bytes) const;

  /// The storage at an address that has been checked.
  static std::byte* storage(std::uint64_t address) {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  bool poison(std::byte* start, std::uint64_t size);
  [[nodiscard]] const Allocation* at_or_before(std::uint64_t address) const;

  std::map<std::uint64_t, Allocation> allocations_;
  std::uint64_t next_offset_ = 0;
  std::uint64_t device_bytes_ = 0;
  int poison_file_ = -1;
};

}  // namespace sim
