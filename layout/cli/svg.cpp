#include "svg.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "answer.hpp"

namespace layout::cli {
namespace {

std::string escaped(std::string_view bytes) {
  // A round trip through JSON replaces whatever is not UTF-8.
  auto valid = Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace))
                   .get<std::string>();
  for (const std::string_view noncharacter : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (std::size_t at = 0; (at = valid.find(noncharacter)) != std::string::npos;)
      valid.replace(at, noncharacter.size(), " ");
  }
  std::string text;
  for (const char c : valid) {
    if (c == '<' || c == '>' || c == '&') {
      text += fmt::format("&#{};", static_cast<int>(c));
    } else {
      text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return text;
}

}  // namespace

std::string_view Svg::colour(int index) {
  constexpr std::string_view kColours[] = {"#a6cee3", "#fdbf6f", "#b2df8a", "#fb9a99",
                                           "#cab2d6", "#ffff99", "#8dd3c7", "#d9d9d9"};
  return kColours[index % std::size(kColours)];
}

void Svg::box(double x, double y, double width, double height, std::string_view fill) {
  body_ +=
      fmt::format(R"(<rect x="{:g}" y="{:g}" width="{:g}" height="{:g}" fill="{}" stroke="#666"/>)"
                  "\n",
                  x, y, width, height, fill);
  width_ = std::max(width_, x + width);
  height_ = std::max(height_, y + height);
}

void Svg::text(double x, double y, std::string_view words, Anchor anchor, int size) {
  constexpr const char* kAnchors[] = {"start", "middle", "end"};
  body_ +=
      fmt::format(R"(<text x="{:g}" y="{:g}" font-size="{}" text-anchor="{}">{}</text>)"
                  "\n",
                  x, y + size * 0.35, size, kAnchors[static_cast<int>(anchor)], escaped(words));
  const double length = 0.62 * size * static_cast<double>(words.size());
  width_ = std::max(width_, x + length * (2 - static_cast<int>(anchor)) / 2);
  height_ = std::max(height_, y + size);
}

std::string Svg::document() const {
  constexpr int kMargin = 10;
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{:.0f}" height="{:.0f}" font-family="monospace">
<rect width="100%" height="100%" fill="white"/>
{}</svg>
)",
      width_ + kMargin, height_ + kMargin, body_);
}

}  // namespace layout::cli
