#pragma once

#include <functional>
#include <string>
#include <vector>

#include <layout/layout.hpp>

// Each returns an SVG document.
namespace layout::cli {

struct Region {
  std::string name;
  Columns columns;
};

/// The first offsets of a layout. Its first mode runs down, and the others across.
std::string draw_offsets(const Layout& layout);

/// TMEM's cells and their elements. Of lanes that hold consecutive rows, it shows the first and
/// last.
std::string draw_cells(const std::string& title, const Fragment& fragment,
                       const std::function<Element(const TmemPosition&)>& element_at);

/// The first rows of shared memory by bank, with the first element of each 16-byte chunk.
std::string draw_banks(const std::string& title, const SmemLayout& tile);

/// The thread and register that hold each of the first elements.
std::string draw_holders(const std::string& title, const RegisterFragment& fragment,
                         const char* row_name);

std::string draw_plan(const std::vector<Region>& regions, const PlanCheck& check);

}  // namespace layout::cli
