#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace sim::ptx {

/// A virtual architecture, such as compute_100f.
struct Target {
  enum class Reach : std::uint8_t { later_gpus, family, exact };

  int version = 0;
  Reach reach = Reach::later_gpus;

  [[nodiscard]] bool runs_on(int arch) const;
  [[nodiscard]] std::string name() const;
};

/// Tells a container from zero-terminated text.
bool is_fatbin(const void* start);

/// The container that begins here, by the size in its header.
std::span<const std::byte> fatbin_at(const void* start);

/// The PTX in a container that suits `arch` best. Throws Unsupported, naming the nvcc flag that
/// would add one, if there is none.
std::string extract_ptx(std::span<const std::byte> fatbin, int arch);

}  // namespace sim::ptx
