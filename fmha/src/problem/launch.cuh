#pragma once

#include <tcgen05/launch.cuh>

namespace fmha::detail {

/// Every kernel here is a dependent launch, which may start before the previous kernel has ended.
/// A thread calls this before it touches global memory, unless it waits for one that has.
///
/// The wait comes first. Otherwise the next kernel could start while the previous one still runs,
/// and it may read that one's results before its own wait.
TCGEN05_DEVICE void wait_for_previous_kernel() {
  tcgen05::griddep_wait();
  tcgen05::griddep_launch_dependents();
}

}  // namespace fmha::detail
