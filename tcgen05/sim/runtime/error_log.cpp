#include "sim/runtime/error_log.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "sim/runtime/error_text.hpp"

namespace sim {

void ErrorLog::add(cudaError_t code, std::string reason) {
  constexpr std::size_t kMaxLines = 100;  // As the driver keeps.
  if (reason.empty()) reason = text_of(code).description;
  if (const char* file = std::getenv("CUDA_LOG_FILE");
      file != nullptr && file == std::string_view("stderr"))
    fmt::print(stderr, "tcgen05-sim: {}: {}\n", text_of(code).name, reason);
  for (auto& [handle, listener] : listeners_)
    listener.callback(listener.data, CU_LOG_LEVEL_ERROR, reason.data(), reason.size());
  if (lines_.size() == kMaxLines) lines_.pop_front();
  lines_.push_back(std::move(reason));
  ++count_;
}

std::string ErrorLog::since(CUlogIterator first) const {
  std::string text;
  std::size_t number = count_ - lines_.size();
  for (const std::string& line : lines_) {
    if (number++ >= first) text += line + '\n';
  }
  return text;
}

}  // namespace sim
