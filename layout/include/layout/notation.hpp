/// @file
/// Reads and writes CuTe's notation. Plain C++20, on the host.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>

#include <layout/value.hpp>

namespace layout {

/// Text that cannot be read.
class SyntaxError : public std::invalid_argument {
 public:
  /// `position` counts bytes from the start of the text.
  SyntaxError(const std::string& cause, std::size_t position)
      : std::invalid_argument(cause), position_(position) {}

  /// Where the trouble begins.
  [[nodiscard]] std::size_t position() const { return position_; }

 private:
  std::size_t position_;
};

/// Evaluates a layout, such as `Sw<3,3,3> o (_8,_64):(_64,_1)`, or operations on layouts, such as
/// `composition((6,2):(8,2), (4,3):(3,1))`. Throws SyntaxError, or `std::invalid_argument` if an
/// operation refuses. The text may be 4,096 bytes long and nest 32 deep.
Layout parse(std::string_view text);

/// The layout in CuTe's notation, such as "(8,(4,2)):(4,(1,32))" or "Sw<3,3,3> o 0 o
/// (8,64):(64,1)".
std::string to_string(const Layout& layout);

}  // namespace layout
