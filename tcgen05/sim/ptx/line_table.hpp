#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sim::ptx {

/// A DWARF line table, with NVIDIA's extension for inlined calls. libdw cannot serve here: it
/// sorts all rows by address, and in a cubin every function begins at 0.
struct LineTable {
  struct Row {
    std::uint64_t address;
    std::uint64_t file;  // From 1.
    std::int64_t line;
    std::size_t caller;  // The row of the same function that this one is inlined into, from 1.
  };
  /// One function's rows, by rising address.
  using Sequence = std::vector<Row>;

  /// Throws Unsupported if the section is damaged.
  explicit LineTable(std::string_view section);

  std::vector<std::string> files;
  std::vector<Sequence> sequences;
};

/// Puts `.loc` directives back into the copy of its PTX that a cubin has, from the tables that give
/// each machine instruction's PTX line and source line. Every statement keeps its line of PTX.
std::string with_source_lines(std::string_view ptx, const LineTable& ptx_lines,
                              const LineTable& source_lines);

}  // namespace sim::ptx
