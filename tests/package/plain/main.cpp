#include <layout/notation.hpp>

int main() {
  const layout::Layout rest = layout::parse("complement(4:2, 24)");
  return layout::to_string(rest) == "(2,3):(1,8)" ? 0 : 1;
}
