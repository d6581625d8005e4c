// The bandwidth between registers and tensor memory. Each SM has two warpgroups, so that one
// transfers while the other waits.

#include <tcgen05/tcgen05.cuh>

#include "gpu_timing.hpp"

namespace {

using namespace tcgen05;

constexpr int kThreads = 2 * kWarpgroupThreads;

__host__ __device__ std::uint32_t value_of(std::uint32_t thread, int index) {
  return (thread * 128 + index) * 2654435761U;
}

// The first register counts the stores, and then sums the loads, so that none can be left out.
template <Shape kShape, int kRegisters>
__global__ void __launch_bounds__(kThreads) transfer(int stores, int loads, std::uint32_t* out) {
  __shared__ Address tmem;
  const int warp = warp_index();
  if (warp == 0) alloc<kTmemColumns>(tmem);
  sync_cta();
  const Address base = tmem;
  const Address own =
      base.offset(warp % kWarpgroupWarps * kWarpThreads, warp / kWarpgroupWarps * kTmemColumns / 2);
  const std::uint32_t thread = blockIdx.x * kThreads + threadIdx.x;
  std::uint32_t registers[kRegisters];
  for (int i = 0; i < kRegisters; ++i) registers[i] = value_of(thread, i);
#pragma unroll 1
  for (int i = 0; i < stores; ++i) {
    ++registers[0];
    st<kShape>(own, registers);
    wait_st();
  }
  std::uint32_t sum = 0;
#pragma unroll 1
  for (int i = 0; i < loads; ++i) {
    ld<kShape>(registers, own);
    wait_ld(registers);
    sum += registers[0];
  }
  for (int i = 1; i < kRegisters; ++i) sum += registers[i] * i;
  out[thread] = sum;
  sync_cta();
  if (warp == 0) dealloc<kTmemColumns>(base);
}

using Kernel = void (*)(int, int, std::uint32_t*);

void run(benchmark::State& state, Kernel kernel, int registers, bool times_loads) {
  if (!bench::require_gpu(state, 10, 10)) return;
  const bench::Gpu gpu = bench::Gpu::current();
  const int repeats = gpu.is_simulated() ? 3 : 16384;
  const int stores = times_loads ? 1 : repeats;
  const int loads = times_loads ? repeats : 1;
  const int threads = gpu.sms * kThreads;
  const support::DeviceBuffer<std::uint32_t> out(threads);
  const auto launch = [&] { kernel<<<gpu.sms, kThreads>>>(stores, loads, out.data()); };
  launch();

  const std::vector<std::uint32_t> sums = out.download();
  for (int thread = 0; thread < threads; ++thread) {
    std::uint32_t sum = (value_of(thread, 0) + stores) * loads;
    for (int i = 1; i < registers; ++i) sum += value_of(thread, i) * i;
    if (sums[thread] != sum) return state.SkipWithError("WRONG result");
  }
  bench::time_on_gpu(state, "bytes", 4.0 * registers * threads * repeats, launch);
}

template <Shape kShape>
bool add_shape(const std::string& shape) {
  for (const auto& [kernel, registers] :
       {std::pair<Kernel, int>{transfer<kShape, 16>, 16}, {transfer<kShape, 64>, 64}}) {
    for (const bool times_loads : {true, false}) {
      const std::string name = (times_loads ? "tmem_ld/" : "tmem_st/") + shape +
                               "/registers:" + std::to_string(registers);
      benchmark::RegisterBenchmark(name.c_str(), run, kernel, registers, times_loads)
          ->Apply(bench::sampled_on_gpu);
    }
  }
  return true;
}

const bool kAdded = add_shape<Shape::k32x32b>("32x32b") && add_shape<Shape::k16x64b>("16x64b") &&
                    add_shape<Shape::k16x128b>("16x128b") &&
                    add_shape<Shape::k16x256b>("16x256b") &&
                    add_shape<Shape::k16x32bx2>("16x32bx2");

}  // namespace
