/// @file
/// Reads layouts as CuTe, its DSL and Triton print them, and writes CuTe's notation. Plain C++20,
/// on the host.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include <layout/value.hpp>
#include <tcgen05/types.hpp>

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

/// A memory that a tensor's pointer or encoding names.
enum class Memory : std::uint8_t {
  unknown,
  tmem,   ///< Tensor memory.
  other,  ///< Global or shared memory, or registers.
};

/// A layout, and whatever its text said about the pointer and the elements.
struct ParsedTensor {
  Layout layout{};       ///< Offsets from the pointer. A pointer's swizzle is part of it.
  int offset_bits = 0;   ///< The width of what an offset counts; 0 if the text does not say.
  int element_bits = 0;  ///< The width of an element; 0 if the text does not say.
  std::optional<tcgen05::Type> type{};  ///< The element type, if the text names one.
  Memory memory = Memory::unknown;      ///< Where the text says that it is.
  /// Where offset 0 is, in bits. In TMEM that counts as a Fragment's offsets do, and elsewhere from
  /// the last 16-byte boundary.
  std::int64_t start_bit = 0;
};

/// Evaluates a layout, such as `Sw<3,3,3> o (_8,_64):(_64,_1)`, a tensor, a Triton type, or
/// operations on them, such as `composition((6,2):(8,2), (4,3):(3,1))`. Throws SyntaxError, or
/// `std::invalid_argument` if an operation refuses. The text may be 4,096 bytes long and nest 32
/// deep.
Layout parse(std::string_view text);

/// Like parse(), but keeps what the text says beside the layout. `shape` is for a Triton encoding
/// that comes without its type.
ParsedTensor parse_tensor(std::string_view text, std::span<const int> shape = {});

/// The layout in CuTe's notation, such as "(8,(4,2)):(4,(1,32))" or "Sw<3,3,3> o 0 o
/// (8,64):(64,1)".
std::string to_string(const Layout& layout);

}  // namespace layout
