#pragma once

#include <cuda/atomic>

#include "schedule/batch.hpp"

// A launch costs the host more than all else in a call, so the general kernel plans its batch and
// joins its splits itself. For that its CTAs meet in the workspace. One thread speaks for each.
//
// The workspace may hold anything. So the first CTA to come *opens* the meeting, and says so with a
// 64-bit mark, which the last to enter wipes out. No CTA ever waits for one that has not started,
// since another kernel may hold the SM that it needs.
namespace fmha::detail {

/// A CTA's place among those that stay to the end. One that leaves early has a `count` of 0.
struct Seat {
  int index;
  int count;
};

class Delegate {
 public:
  TCGEN05_DEVICE explicit Delegate(Meeting& meeting) : meeting_(meeting) {}

  /// True for one CTA, which must then open the meeting.
  [[nodiscard]] TCGEN05_DEVICE bool claim() const {
    return Word(meeting_.claimed).exchange(kMark, cuda::memory_order_relaxed) != kMark;
  }

  /// Whoever enters sees what the opener has written.
  TCGEN05_DEVICE void enter(bool opens) const {
    if (opens) {
      meeting_.attendance = 0;
      meeting_.units_taken = 0;
      Word(meeting_.opened).store(kMark, cuda::memory_order_release);
    }
    while (Word(meeting_.opened).load(cuda::memory_order_acquire) != kMark) {
    }
    const std::uint64_t before =
        Word(meeting_.attendance).fetch_add(kEntry, cuda::memory_order_acq_rel);
    if (entered(before) < ctas() - 1) return;
    meeting_.early_leavers = finished(before);
    meeting_.claimed = 0;
    meeting_.opened = 0;
  }

  /// If all CTAs have entered, waits until all have finished, and then sees what they wrote.
  [[nodiscard]] TCGEN05_DEVICE Seat finish() const {
    const Word attendance(meeting_.attendance);
    const std::uint64_t before = attendance.fetch_add(1, cuda::memory_order_acq_rel);
    if (entered(before) < ctas()) return {.index = 0, .count = 0};
    for (std::uint64_t now = before + 1; finished(now) < ctas();)
      now = attendance.load(cuda::memory_order_acquire);
    return {.index = finished(before) - meeting_.early_leavers,
            .count = ctas() - meeting_.early_leavers};
  }

 private:
  using Word = cuda::atomic_ref<std::uint64_t, cuda::thread_scope_device>;

  // As fp32, its low half is a NaN that no arithmetic gives.
  static constexpr std::uint64_t kMark = 0xb5c3'7fa9'ffd1'6e47;
  static constexpr std::uint64_t kEntry = std::uint64_t{1} << 32;

  TCGEN05_DEVICE static int ctas() { return static_cast<int>(gridDim.x); }
  TCGEN05_DEVICE static int entered(std::uint64_t attendance) {
    return static_cast<int>(attendance / kEntry);
  }
  TCGEN05_DEVICE static int finished(std::uint64_t attendance) {
    return static_cast<int>(attendance % kEntry);
  }

  Meeting& meeting_;
};

}  // namespace fmha::detail
