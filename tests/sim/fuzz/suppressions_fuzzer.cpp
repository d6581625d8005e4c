#include "sim/io/bad_input.hpp"
#include "sim/session/suppressions.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    sim::parse_suppressions({data, size});
  } catch (const sim::BadInput&) {
    return 0;
  }
  return 0;
}
