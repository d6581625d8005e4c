#pragma once

// A probe is a kernel whose time for one lap follows from a few figures of the card.

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace probes {

struct Probe {
  std::string name;
  int laps;
  std::function<void(int laps, char* memory)> launch;
  std::size_t bytes = 1 << 20;  // Of `memory`, which holds random bytes unless it needs zeros.
  bool is_cold = false;         // Whether `memory` must be out of L2 at the start.
  bool needs_zeros = false;
};
using Probes = std::vector<Probe>;

void add_sm_probes(Probes& probes, int sms);
void add_pipe_probes(Probes& probes);
void add_memory_probes(Probes& probes, int sms);
void add_mix_probes(Probes& probes, int sms);
void add_access_probes(Probes& probes, int sms);
void add_queue_probes(Probes& probes, int sms);
void add_pattern_probes(Probes& probes, int sms);
void add_wgmma_probes(Probes& probes);

/// One SM's clock, and the card's timer.
struct Stamp {
  long long cycles;
  long long nanoseconds;
};

/// Waits for `delay` cycles, and then has SM 0 write the time.
void stamp(Stamp* out, int sms, int delay);
/// Reads the bytes, and so fills L2 with them.
void sweep(const char* memory, std::size_t bytes);
void scramble(char* memory, std::size_t bytes);

template <class... Parts>
std::string name_of(const char* first, const Parts&... parts) {
  return (std::string(first) + ... + ('/' + std::to_string(parts)));
}

template <class Kernel>
Kernel with_shared(Kernel kernel, int bytes) {
  cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                       cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  return kernel;
}

}  // namespace probes
