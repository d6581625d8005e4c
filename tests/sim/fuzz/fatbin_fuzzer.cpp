#include "sim/findings/finding.hpp"
#include "sim/ptx/fatbin.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    sim::ptx::ptx_in("input", {data, size}, 100);
  } catch (const sim::Unsupported&) {
    return 0;
  }
  return 0;
}
