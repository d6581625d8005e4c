#include <bit>
#include <string>

#include <layout/layout.hpp>

namespace layout {
namespace {

std::string nested_list(const Layout& layout, std::int64_t Leaf::* field) {
  std::string text;
  for (int i = 0; i < layout.leaf_count; ++i) {
    const Leaf& leaf = layout.leaves[i];
    if (i > 0) text += ',';
    text.append(leaf.opens, '(').append(std::to_string(leaf.*field)).append(leaf.closes, ')');
  }
  return text;
}

}  // namespace

std::string to_string(const Layout& layout) {
  return nested_list(layout, &Leaf::extent) + ':' + nested_list(layout, &Leaf::stride);
}

std::string to_string(const SmemLayout& tile) {
  if (tile.swizzle == Swizzle::none) return to_string(tile.unswizzled());
  const int bits = std::countr_zero(static_cast<unsigned>(row_bytes(tile.swizzle) / 16));
  return "Sw<" + std::to_string(bits) + ",4,3> o " + to_string(tile.unswizzled());
}

std::string to_string(const Fragment& fragment) {
  return std::string(name_of(fragment.type)) + " at column " +
         std::to_string(fragment.first_column) + ", in bits " + to_string(fragment.bits);
}

}  // namespace layout
