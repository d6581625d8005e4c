#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace sim::ptx {

struct CubinFunction {
  int symbol = 0;
  int registers = 0;
};

/// Machine code, as ptxas writes it: an ELF file. The simulator runs none of it, but learns from it
/// what only the assembler knows.
class Cubin {
 public:
  /// Throws Unsupported if it is damaged.
  explicit Cubin(std::string bytes);

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  /// The registers of each of a kernel's threads; nothing if it has no such kernel.
  [[nodiscard]] std::optional<int> registers(std::string_view kernel) const;
  /// A kernel's place in the table of symbols.
  [[nodiscard]] std::optional<int> symbol(std::string_view kernel) const;
  /// Whether it says which line of PTX each instruction came from, as it does after -lineinfo.
  [[nodiscard]] bool has_ptx_lines() const { return has_ptx_lines_; }
  /// The version of the target that its PTX had, such as 90, if it says.
  [[nodiscard]] std::optional<int> source_version() const { return source_version_; }
  /// The copy of its PTX that -lineinfo leaves in it, with the source lines put back.
  [[nodiscard]] std::optional<std::string> debug_ptx() const;

 private:
  std::string bytes_;
  std::map<std::string, CubinFunction, std::less<>> functions_;
  bool has_ptx_lines_ = false;
  std::optional<int> source_version_;
};

bool is_cubin(std::string_view image);
/// The cubin that begins here, up to the end of its tables of headers.
std::string_view cubin_at(const char* start);

}  // namespace sim::ptx
