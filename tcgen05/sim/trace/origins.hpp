#pragma once

#include <cstdint>
#include <map>

namespace sim {

/// Stands for a sampled launch that has left a value incomplete; 0 if none has.
using Origin = std::uint32_t;

/// An origin for each byte of an address space.
class Origins {
 public:
  /// That of any of these bytes that has one.
  [[nodiscard]] Origin of(std::uint64_t begin, std::uint64_t end) const;
  void set(std::uint64_t begin, std::uint64_t end, Origin origin);
  /// The same, except for the bytes that have an origin in `spared`.
  void set_except(std::uint64_t begin, std::uint64_t end, Origin origin, const Origins& spared);
  [[nodiscard]] bool empty() const { return from_.empty(); }

 private:
  [[nodiscard]] Origin at(std::uint64_t address) const;

  std::map<std::uint64_t, Origin> from_;  // Each holds up to the next, which differs from it.
};

}  // namespace sim
