#pragma once

#include <cstdint>

#include <tcgen05/detail/config.hpp>

#ifdef TCGEN05_WAIT_TIMEOUT_MS
#include <cstdio>
#endif

namespace tcgen05::detail {

#ifndef TCGEN05_WAIT_TIMEOUT_MS

struct CallSite {};

#else

// As a default argument, it names the caller's line.
struct CallSite {
  const char* file;
  int line;

  // NOLINTNEXTLINE(google-explicit-constructor): it is made from `{}`.
  TCGEN05_HOST_DEVICE constexpr CallSite(const char* in = __builtin_FILE(),
                                         int at = __builtin_LINE())
      : file(in), line(at) {}
};

TCGEN05_DEVICE std::uint64_t nanoseconds() {
  std::uint64_t now = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

template <class Poll>
TCGEN05_DEVICE bool ends_in_time(Poll has_ended) {
  constexpr auto kLimit = static_cast<std::uint64_t>((TCGEN05_WAIT_TIMEOUT_MS) * 1e6);
  for (const std::uint64_t start = nanoseconds(); !has_ended();) {
    if (nanoseconds() - start > kLimit) return has_ended();
  }
  return true;
}

// The first wait to expire is seldom the cause, so it gives the others time to print too.
template <class Poll>
TCGEN05_DEVICE void wait_or_report(Poll has_ended, std::uint32_t address, std::uint32_t parity,
                                   CallSite caller) {
  if (ends_in_time(has_ended)) return;
  const unsigned thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
  if (thread % 32 + 1 == static_cast<unsigned>(__ffs(static_cast<int>(__activemask())))) {
    printf(
        "%s:%d: warp %u of CTA (%u, %u, %u) timed out waiting for parity %u of the mbarrier at "
        "shared address %u\n",
        caller.file, caller.line, thread / 32, blockIdx.x, blockIdx.y, blockIdx.z, parity,
        address & 0xFFFFFF);
  }
  if (!ends_in_time(has_ended)) __trap();
}

#endif

}  // namespace tcgen05::detail
