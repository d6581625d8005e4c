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

std::string to_words(const TmemPosition& place) {
  return (place.cta == 0 ? "" : "CTA 1, ") + ("lane " + std::to_string(place.lane)) + ", column " +
         std::to_string(place.column) + ", bit " + std::to_string(place.bit);
}

const char* explanation(Agreement::Cause cause) {
  switch (cause) {
    case Agreement::Cause::units:
      return "one view probably counts elements where the other counts 32-bit cells";
    case Agreement::Cause::packing:
      return "the views pack a row differently: an accumulator has one element in a cell, and an A "
             "operand fills it";
    case Agreement::Cause::lane_half: return "the views use different halves of each warp's lanes";
    case Agreement::Cause::start: return "the views begin at different places";
    default: return "the views order their elements differently";
  }
}

}  // namespace

std::string to_string(const Layout& layout) {
  std::string text = nested_list(layout, &Leaf::extent) + ':' + nested_list(layout, &Leaf::stride);
  if (layout == layout.plain()) return text;
  text = std::to_string(layout.origin) + " o " + text;
  const auto [bits, base, shift] = layout.swizzle;
  if (bits == 0) return text;
  return "Sw<" + std::to_string(bits) + ',' + std::to_string(base) + ',' + std::to_string(shift) +
         "> o " + text;
}

std::string to_string(const Fragment& fragment) {
  return std::string(name_of(fragment.type)) + " at column " +
         std::to_string(fragment.first_column) + ", in bits " + to_string(fragment.bits);
}

std::string to_string(const Agreement& agreement) {
  if (agreement) return "the views agree at every element";
  if (agreement.cause == Agreement::Cause::shape)
    return "the views have different numbers of rows or columns";
  if (agreement.cause == Agreement::Cause::type)
    return "the views place every element alike, but their types differ";
  return "element (" + std::to_string(agreement.first.row) + ',' +
         std::to_string(agreement.first.column) + ") is written at " + to_words(agreement.written) +
         " but read at " + to_words(agreement.read) + "; " + explanation(agreement.cause);
}

std::string to_string(const TileCheck& check) {
  if (check) return "whole instructions fill the tile";
  return std::string("the instruction's ") + check.axis + " is " +
         std::to_string(check.instruction) + " but the tile's is " + std::to_string(check.tile) +
         (check.tile < check.instruction ? ", so the instruction reaches beyond the tile"
                                         : ", which is no multiple of it");
}

}  // namespace layout
