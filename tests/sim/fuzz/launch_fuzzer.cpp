#include "sim/cli/launcher/description.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    sim::launcher::parse_description({data, size});
  } catch (const sim::BadInput&) {
    return 0;
  }
  return 0;
}
