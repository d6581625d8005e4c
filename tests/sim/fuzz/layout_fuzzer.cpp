#include <cstdlib>

#include <layout/notation.hpp>

// Text is refused at a place inside it, or gives a layout that survives being printed.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  constexpr int kShape[] = {128, 64};
  layout::Layout read;
  try {
    read = layout::parse_tensor({data, size}, std::span(kShape).first(size % 2 * 2)).layout;
  } catch (const layout::SyntaxError& error) {
    if (error.position() > size) std::abort();
    return 0;
  } catch (const std::invalid_argument&) {
    return 0;
  }
  if (layout::parse(to_string(read)) != read || read(read.size() - 1) < 0) std::abort();
  return 0;
}
