#include <stdexcept>

#include "sim/io/npy.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    npy::parse({data, size});
  } catch (const std::runtime_error&) {
    return 0;
  }
  return 0;
}
