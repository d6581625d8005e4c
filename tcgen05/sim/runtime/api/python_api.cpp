// What python/site/tcgen05_sim/runtime.py calls, and PyTorch's allocator.

#include <set>

#include "sim/machine/worker_pool.hpp"
#include "sim/numerics/matrix_product.hpp"
#include "sim/runtime/libraries/library_call.hpp"

using sim::Device;
using sim::Rows;

namespace {

// A graph may be replayed at any later time, so what was allocated in its capture stays.
std::set<void*>& captured_allocations() {
  static auto* const all = new std::set<void*>;  // Tensors are freed after static destructors too.
  return *all;
}

}  // namespace

extern "C" {

// Each tensor is an allocation of its own, so that an overrun or a read of `empty` shows. Unlike
// cudaMalloc and cudaFree, these wait for nothing, as PyTorch's own allocator does not.
void* tcgen05_sim_allocate(std::size_t bytes, int /*device*/, cudaStream_t stream) {
  void* start = nullptr;
  Device::call([&](Device& device) {
    if (bytes == 0) return;
    start = device.allocate(bytes, sim::GlobalMemory::Kind::device);
    if (start != nullptr && device.streams().capture_status(stream) != cudaStreamCaptureStatusNone)
      captured_allocations().insert(start);
  });
  if (start == nullptr && bytes != 0) throw std::bad_alloc();  // Python raises MemoryError.
  return start;
}

void tcgen05_sim_free(void* start, std::size_t /*bytes*/, int /*device*/, cudaStream_t /*stream*/) {
  Device::call([&](Device& device) {
    if (!captured_allocations().contains(start)) device.memory().release(start);
  });
}

/// Puts work in a stream for the checks: `rows` has what it reads, and then what it writes. If it
/// has not been done already, `run` does it, and returns whether it could.
cudaError_t tcgen05_sim_enqueue(cudaStream_t stream, const char* what, const Rows* rows,
                                std::size_t reads, std::size_t writes, bool (*run)()) {
  return sim::library_call([&](Device& device) {
    const auto work = [=, &device,
                       all = std::vector(rows, rows + reads + writes)](sim::Task& task) {
      if (run != nullptr) {
        for (const Rows& each : all) {
          if (device.memory().find(reinterpret_cast<std::uint64_t>(each.start), each.span()) ==
              nullptr)
            throw sim::Fault("global-out-of-bounds",
                             task.what + " uses a tensor that was freed after its graph's capture");
        }
        sim::require(run(), cudaErrorLaunchFailure);
      }
      device.note_transfer(task, std::span(all).first(reads), std::span(all).last(writes));
    };
    device.streams().enqueue(stream, {.what = what, .run = work});
  });
}

/// Whether `--sample` is on. A graph's replay may ask while the device is in use.
bool tcgen05_sim_samples() { return sim::Session::from_environment().profile.samples; }

void tcgen05_sim_multiply(const std::uint16_t* a, const std::uint16_t* b, float* d, std::size_t m,
                          std::size_t n, std::size_t k, bool is_bf16) {
  const sim::MatrixProduct product{.a = a,
                                   .b = b,
                                   .d = d,
                                   .m = m,
                                   .n = n,
                                   .k = k,
                                   .format = is_bf16 ? sim::kBf16Format : sim::kF16Format};
  sim::WorkerPool workers(
      std::min<std::size_t>(product.tiles(), std::thread::hardware_concurrency()));
  workers.for_each(product.tiles(), [&](std::size_t tile) { product.compute_tile(tile); });
}

/// The run will then exit 87.
void tcgen05_sim_refuse(const char* message) {
  sim::library_call([&](Device&) { throw sim::Unsupported(message); });
}

/// The errors since the last call, repeats too. The text lasts until the next.
const char* tcgen05_sim_take_errors() {
  static auto* const text = new std::string;
  Device::call([&](Device& device) { *text = device.reporter().take_errors(); });
  return text->c_str();
}

}  // extern "C"
