#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace layout::cli {

/// A drawing on a white page, in pixels.
class Svg {
 public:
  enum class Anchor : std::uint8_t { start, middle, end };

  /// A light colour; neighbouring indices differ clearly.
  static std::string_view colour(int index);

  void box(double x, double y, double width, double height, std::string_view fill);
  /// The words are escaped, so they may hold any bytes. `y` is the middle of the line.
  void text(double x, double y, std::string_view words, Anchor anchor = Anchor::middle,
            int size = 11);

  /// The page, just large enough for what was drawn.
  [[nodiscard]] std::string document() const;

 private:
  std::string body_;
  double width_ = 0;
  double height_ = 0;
};

}  // namespace layout::cli
