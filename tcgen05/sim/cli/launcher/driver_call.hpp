#pragma once

#include <cuda.h>

#include <string>

#include "sim/cli/launcher/description.hpp"

namespace sim::launcher {

/// The last line of the driver's log, or else the error's general meaning.
inline std::string explain(CUresult result) {
  constexpr std::size_t kMaxLogBytes = 25'600;
  std::string log(kMaxLogBytes, '\0');
  std::size_t size = log.size();
  log.resize(cuLogsDumpToMemory(nullptr, log.data(), &size, 0) == CUDA_SUCCESS ? size : 0);
  log.erase(log.find_last_not_of(std::string("\n\0", 2)) + 1);
  if (!log.empty()) return log.substr(log.rfind('\n') + 1);
  const char* text = nullptr;
  return cuGetErrorString(result, &text) == CUDA_SUCCESS ? text : "the driver failed";
}

/// Blames a failed driver call on a place in the description.
inline void check(CUresult result, const std::string& place) {
  if (result != CUDA_SUCCESS) throw BadInput(place, explain(result));
}

}  // namespace sim::launcher
