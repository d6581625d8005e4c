#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>

#include <fmha/fmha.hpp>

namespace fmha::host {

/// While it lives, says how many rows are done. Work that ends within the first interval shows
/// nothing. On a terminal it redraws one line; in a log it adds lines at growing intervals.
class Progress {
 public:
  struct Work {
    std::string name;
    std::int64_t rows;
    std::function<std::int64_t()> rows_done;  // Called from another thread.
  };

  explicit Progress(Work work, std::FILE* stream = stderr,
                    std::chrono::milliseconds interval = std::chrono::seconds(2));

 private:
  std::jthread reporter_;
};

/// Runs forward() to its end, and shows its progress. `arguments.lse` must not be null.
void forward_with_progress(const Arguments& arguments);

}  // namespace fmha::host
