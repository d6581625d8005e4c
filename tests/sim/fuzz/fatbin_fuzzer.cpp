#include "sim/findings/finding.hpp"
#include "sim/ptx/ptx_source.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    sim::ptx::select_code({data, size}, 100);
  } catch (const sim::Unsupported&) {
    return 0;
  }
  return 0;
}
