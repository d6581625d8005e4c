#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sim::ptx {

inline constexpr std::uint64_t kMaxPtxBytes = std::uint64_t{1} << 30;

/// A virtual architecture, such as compute_100f.
struct Target {
  enum class Reach : std::uint8_t { later_gpus, family, exact };

  int version = 0;
  Reach reach = Reach::later_gpus;

  /// Reads a `.target`, such as sm_100f.
  static std::optional<Target> named(std::string_view name);

  [[nodiscard]] bool runs_on(int arch) const;
  [[nodiscard]] std::string name() const;
};

/// The container in one of nvcc's wrappers. Anything else is returned as it is.
const void* unwrap(const void* start);

/// The container, wrapped or not, or the zero-terminated text that begins here.
std::string_view image_at(const void* start);

/// The container that begins here, by the size in its header.
std::span<const std::byte> fatbin_at(const void* start);

/// The PTX in a container that suits `arch` best. Throws Unsupported, naming the nvcc flag that
/// would add one, if there is none.
std::string extract_ptx(std::span<const std::byte> fatbin, int arch);

/// The PTX in what a program loads by `name`, which is text or a container.
std::string ptx_in(const std::string& name, std::string_view image, int arch);

}  // namespace sim::ptx
