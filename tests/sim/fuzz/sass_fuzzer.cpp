#include <cstdlib>

#include "sim/findings/finding.hpp"
#include "sim/profile/sass.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    const auto code = sim::profile::parse_sass({data, size});
    for (const sim::profile::Sass& instruction : code) {
      if (instruction.helper.value_or(0) >= code.size()) std::abort();
      for (const std::uint32_t target : instruction.targets) {
        if (target >= code.size()) std::abort();
      }
    }
  } catch (const sim::Unsupported&) {
    return 0;
  }
  return 0;
}
