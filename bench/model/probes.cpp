// Prints the cycles that a lap of each probe takes on this card, as CSV. Timing two lengths and
// taking the difference leaves out the launch. Usage: model-probes [--once] [PREFIX...]
//
// --once launches each probe for one lap, for Nsight Compute to time from a cold start. In the
// simulator it only launches, and compare.py reads the last two launches' times from the profile.

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "model/probe.hpp"
#include "support/device_buffer.hpp"

namespace probes {
namespace {

using support::DeviceBuffer;

// A card may move zeros faster than other data. The model does not care.
DeviceBuffer<char> memory_for(const Probe& probe, bool is_modelled = false) {
  DeviceBuffer<char> memory(probe.bytes);
  if (probe.needs_zeros) {
    support::check(cudaMemset(memory.data(), 0, probe.bytes));
  } else if (!is_modelled) {
    scramble(memory.data(), probe.bytes);
  }
  return memory;
}

void measure(const Probe& probe, int sms) {
  constexpr int kSamples = 7;
  constexpr std::size_t kMoreThanL2 = std::size_t{512} << 20;
  constexpr int kUntilAllIsEnqueued = 1'000'000;
  const DeviceBuffer<char> other(kMoreThanL2);
  const DeviceBuffer<char> memory = memory_for(probe);
  const DeviceBuffer<Stamp> stamps(2);
  const auto median_of = [&](int laps) {
    std::vector<Stamp> samples;
    for (int sample = 0; sample < kSamples; ++sample) {
      probe.launch(2 * probe.laps, memory.data());
      if (probe.is_cold) sweep(other.data(), kMoreThanL2);
      stamp(stamps.data(), sms, kUntilAllIsEnqueued);
      probe.launch(laps, memory.data());
      stamp(stamps.data() + 1, sms, 0);
      const std::vector<Stamp> ends = stamps.download();
      samples.push_back({.cycles = ends[1].cycles - ends[0].cycles,
                         .nanoseconds = ends[1].nanoseconds - ends[0].nanoseconds});
    }
    std::ranges::sort(samples, {}, &Stamp::cycles);
    return samples[kSamples / 2];
  };
  const Stamp once = median_of(probe.laps);
  const Stamp twice = median_of(2 * probe.laps);
  std::printf("%s,%.1f,%lld\n", probe.name.c_str(),
              static_cast<double>(twice.cycles - once.cycles) / probe.laps,
              1000 * twice.cycles / twice.nanoseconds);
}

// To the model, a new allocation is not in L2.
void launch_for_model(const Probe& probe) {
  const DeviceBuffer<char> first = memory_for(probe, true);
  const DeviceBuffer<char> second = probe.is_cold ? memory_for(probe, true) : DeviceBuffer<char>(1);
  const DeviceBuffer<char> third = probe.is_cold ? memory_for(probe, true) : DeviceBuffer<char>(1);
  // A sampled launch leaves its output incomplete, so the next must not depend on that.
  const auto launch = [&](int laps, const DeviceBuffer<char>& memory) {
    support::check(cudaMemset(memory.data(), 0, probe.bytes));
    probe.launch(laps, memory.data());
  };
  launch(probe.is_cold ? 1 : 2 * probe.laps, first);
  launch(probe.laps, probe.is_cold ? second : first);
  launch(2 * probe.laps, probe.is_cold ? third : first);
  support::check(cudaDeviceSynchronize());
  std::printf("%s,%d\n", probe.name.c_str(), probe.laps);
}

}  // namespace
}  // namespace probes

int main(int argc, char** argv) try {
  std::vector<std::string_view> prefixes(argv + 1, argv + argc);
  const bool is_once = std::erase(prefixes, "--once") > 0;
  const support::Gpu gpu = support::Gpu::current();
  probes::Probes all;
  probes::add_sm_probes(all, gpu.sms);
  probes::add_pipe_probes(all);
  probes::add_memory_probes(all, gpu.sms);
  probes::add_pattern_probes(all, gpu.sms);
  probes::add_mix_probes(all, gpu.sms);
  probes::add_access_probes(all, gpu.sms);
  probes::add_queue_probes(all, gpu.sms);
  if (gpu.major == 9) probes::add_wgmma_probes(all);
  for (const probes::Probe& probe : all) {
    const auto selects = [&](std::string_view prefix) { return probe.name.starts_with(prefix); };
    if (!prefixes.empty() && std::ranges::none_of(prefixes, selects)) continue;
    if (is_once) {
      probe.launch(1, probes::memory_for(probe, gpu.is_simulated()).data());
      std::printf("%s\n", probe.name.c_str());
    } else if (gpu.is_simulated()) {
      probes::launch_for_model(probe);
    } else {
      probes::measure(probe, gpu.sms);
    }
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
