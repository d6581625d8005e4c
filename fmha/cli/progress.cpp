#include "progress.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>

#include "device_problem.hpp"

namespace fmha::host {
namespace {

using Clock = std::chrono::steady_clock;

std::string describe(const Progress::Work& work, Clock::duration elapsed) {
  const double seconds = std::chrono::duration<double>(elapsed).count();
  const std::int64_t done = work.rows_done();
  const double share = static_cast<double>(done) / std::max<std::int64_t>(work.rows, 1);
  return fmt::format(
      "tcgen05-fmha: {}: {:.0f}% ({} of {} rows) after {:.0f} s{}", work.name, 100 * share, done,
      work.rows, seconds,
      done == 0 ? "" : fmt::format(", about {:.0f} s left", seconds / share - seconds));
}

void report(const std::stop_token& stop, const Progress::Work& work, std::FILE* stream,
            Clock::duration interval) {
  constexpr const char* kClearLine = "\r\x1b[K";
  constexpr Clock::duration kLongestSilence = std::chrono::seconds(30);
  const bool redraws = isatty(fileno(stream)) != 0;
  const Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any alarm;
  while (!alarm.wait_for(lock, stop, interval, [&] { return stop.stop_requested(); })) {
    const std::string line = describe(work, Clock::now() - start);
    std::fputs((redraws ? kClearLine + line : line + '\n').c_str(), stream);
    if (!redraws) interval = std::min(interval * 3 / 2, kLongestSilence);
  }
  if (redraws) std::fputs(kClearLine, stream);
}

}  // namespace

Progress::Progress(Work work, std::FILE* stream, std::chrono::milliseconds interval)
    : reporter_(report, std::move(work), stream, interval) {}

// The kernel writes a row's LSE when it finishes the row. With the LSE in pinned memory, the host
// can count the finished rows while the kernel runs.
void forward_with_progress(const Arguments& arguments) {
  constexpr std::uint32_t kUnwritten = 0xFFFFFFFF;  // A NaN that no arithmetic gives.
  const std::int64_t rows =
      arguments.q.shape.batch * arguments.q.shape.heads * arguments.q.shape.seq;
  if (rows == 0) return check(forward(arguments));
  void* memory = nullptr;
  check(cudaMallocHost(&memory, rows * sizeof(float)));
  const std::unique_ptr<void, cudaError_t (*)(void*)> owned(memory, cudaFreeHost);
  const std::span words(static_cast<std::uint32_t*>(memory), rows);
  std::ranges::fill(words, kUnwritten);

  Arguments watched = arguments;
  watched.lse = static_cast<float*>(memory);
  const auto is_written = [](std::uint32_t& word) {
    return std::atomic_ref(word).load(std::memory_order_relaxed) != kUnwritten;
  };
  const Progress progress({.name = "simulating", .rows = rows, .rows_done = [&] {
                             return std::ranges::count_if(words, is_written);
                           }});
  check(forward(watched));
  check(cudaMemcpy(arguments.lse, memory, words.size_bytes(), cudaMemcpyHostToDevice));
}

}  // namespace fmha::host
