#pragma once

// Probes that repeat one step: in a chain for its latency, and on a full SM for its rate.

#include <cstdint>

#include <tcgen05/threads.cuh>

#include "model/parts.cuh"

namespace probes {

struct State {
  float x[4];
  double wide[2];
  std::uint32_t word;
  std::uint32_t sums[4];
  std::uint32_t factors[6];
  std::uint32_t* shared;  // Both hold zeros.
  const char* global;
};

// A lap is 8 steps in each of `kChains` independent chains.
template <int kChains, class Step>
__global__ void repeat(char* out, int laps, Step step) {
  __shared__ alignas(16) std::uint32_t zeros[1024];
  for (unsigned i = threadIdx.x; i < 1024; i += blockDim.x) zeros[i] = 0;
  __syncthreads();
  State states[kChains];
  for (int i = 0; i < kChains; ++i) {
    for (int k = 0; k < 4; ++k) states[i].x[k] = __uint_as_float(zeros[threadIdx.x + 4 * i + k]);
    for (int k = 0; k < 6; ++k) states[i].factors[k] = zeros[threadIdx.x + 32 + k];
    for (int k = 0; k < 4; ++k) states[i].sums[k] = zeros[threadIdx.x + 48 + 4 * i + k];
    for (int k = 0; k < 2; ++k) states[i].wide[k] = zeros[threadIdx.x + 64 + 2 * i + k];
    states[i].word = zeros[threadIdx.x + 16 + i];
    states[i].shared = zeros + 4 * tcgen05::lane_index() + 128 * i;
    states[i].global = out + 4 * tcgen05::lane_index() + 128 * i;
  }
#pragma unroll 1
  for (int lap = 0; lap < laps; ++lap) {
#pragma unroll
    for (int i = 0; i < 8 * kChains; ++i) step(states[i % kChains]);
  }
  for (int i = 0; i < kChains; ++i)
    keep(out, states[i].x[0] + states[i].x[3] + static_cast<float>(states[i].wide[0]) +
                  __uint_as_float(states[i].word + states[i].sums[0] + states[i].sums[1] +
                                  states[i].sums[2] + states[i].sums[3]));
}

template <class Step>
void add_step(Probes& probes, const std::string& name, Step step) {
  probes.push_back({"latency/" + name, 100,
                    [=](int laps, char* out) { repeat<1><<<1, 32>>>(out, laps, step); }, 1 << 20,
                    false, true});
  probes.push_back({"rate/" + name, 50,
                    [=](int laps, char* out) { repeat<4><<<1, 512>>>(out, laps, step); }, 1 << 20,
                    false, true});
}

}  // namespace probes
