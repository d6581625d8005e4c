#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "sim/machine/memory_access.hpp"
#include "sim/memory/tensor_box.hpp"

namespace sim {

using Bytes = std::vector<std::byte>;

/// The shared-memory side of a bulk copy: where each of the copy's bytes lies.
class SharedSpan {
 public:
  static constexpr std::uint32_t kChunk = 16;

  /// Both throw a Fault unless the bytes are in a CTA's shared memory.
  SharedSpan(const Target& start, std::uint32_t bytes);
  SharedSpan(const Target& start, const TensorBox& box);

  [[nodiscard]] Cta& owner() const { return *start_.cta; }
  /// The bytes that move, which is what an mbarrier counts.
  [[nodiscard]] std::uint32_t bytes() const { return chunks_ * used_; }
  [[nodiscard]] SharedSpan in(Cta& cta) const;

  [[nodiscard]] Bytes read() const;
  void write(const Bytes& data) const;
  void poison() const { write(Bytes(bytes(), kPoison)); }
  void log(const Operation& operation, Access::Kind kind) const;

 private:
  void check() const;
  /// Calls `visit(address)` for each 16 bytes, in the copy's order.
  void for_each_chunk(const auto& visit) const;

  Target start_;
  std::uint32_t used_ = kChunk;  // The bytes of data in each chunk; the rest is padding.
  std::uint32_t chunks_;
  std::uint32_t row_chunks_ = 1;
  std::uint32_t pitch_ = kChunk;
  std::optional<Swizzle> swizzle_;
};

}  // namespace sim
