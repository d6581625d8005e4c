#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sim::ptx {

/// What code was compiled for, such as compute_100f or sm_90a.
struct Target {
  /// Which GPUs run it: this one and all later ones, its family (`f`), or this one alone (`a`).
  enum class Scope : std::uint8_t { portable, family, exact };

  // In this order, a greater target has more of its GPU's features.
  Scope scope = Scope::portable;
  int version = 0;

  /// Reads a `.target`, such as sm_100f.
  static std::optional<Target> named(std::string_view name);

  /// Whether PTX for this target runs on a GPU.
  [[nodiscard]] bool runs_on(int arch) const;
  /// The end of its name: "100f".
  [[nodiscard]] std::string suffix() const;

  friend auto operator<=>(const Target&, const Target&) = default;
};

}  // namespace sim::ptx
