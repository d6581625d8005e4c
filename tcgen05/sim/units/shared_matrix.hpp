#pragma once

#include <cstdint>

#include "sim/machine/memory_access.hpp"
#include "sim/memory/swizzle.hpp"
#include "sim/numerics/dot_product.hpp"

namespace sim {

/// An MMA's operand in shared memory, as its descriptor lays it out.
class SharedMatrix {
 public:
  enum class Family : std::uint8_t { wgmma, tcgen05 };

  /// What the instruction takes from the matrix.
  struct Shape {
    int first;  // Along M or N.
    int extent;
    int depth;
    int element_bytes;
    bool mn_major;
    int packed_bits = 8;  // Fewer, if each 16 bytes hold 16 narrower values and then padding.
  };

  /// Throws a Fault if the descriptor is illegal, or does not suit the shape.
  SharedMatrix(Family family, std::uint64_t descriptor, const Shape& shape);

  /// Fills `codes[k][at + i]` from a CTA's shared memory.
  void read(Cta& cta, OperandCodes& codes, int at = 0) const;
  /// Tells the observers that an operation reads the matrix in a CTA.
  void log(const Operation& operation, const Cta& cta, Role role) const;

 private:
  /// Calls `visit(address, i, k)` for each 16 bytes, whose elements run along the major index.
  void for_each_chunk(const auto& visit) const;
  template <class Element>
  void read_as(Cta& cta, OperandCodes& codes, int at) const;

  Shape shape_;
  std::uint32_t start_;
  std::uint32_t leading_offset_;
  std::uint32_t stride_offset_;
  std::uint32_t base_offset_;
  Swizzle swizzle_;
  bool leading_is_address_;
};

}  // namespace sim
