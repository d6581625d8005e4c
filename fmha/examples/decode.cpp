// One decoding step over a paged cache. With Q = 0, each output is the mean of its sequence's
// values.

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>

#include <fmha/fmha.hpp>

namespace {

template <class T>
T* managed(std::size_t count, std::initializer_list<T> first = {}) {
  void* memory = nullptr;
  if (cudaMallocManaged(&memory, count * sizeof(T)) != cudaSuccess)
    throw std::runtime_error("This needs a Hopper or Blackwell GPU, or tcgen05-sim.");
  std::fill_n(static_cast<T*>(memory), count, T{});
  std::ranges::copy(first, static_cast<T*>(memory));
  return static_cast<T*>(memory);
}

}  // namespace

int main() try {
  constexpr fmha::Shape kStep{.batch = 2, .seq = 1, .heads = 8, .dim = 128};
  constexpr fmha::Shape kCache{.batch = 4, .seq = 16, .heads = 2, .dim = 128};  // Four pages.
  constexpr int kPerQuery = kStep.heads * kStep.dim;
  constexpr int kPerPage = kCache.seq * kCache.heads * kCache.dim;
  auto* q = managed<__nv_bfloat16>(2 * kPerQuery);
  auto* out = managed<__nv_bfloat16>(2 * kPerQuery);
  auto* k = managed<__nv_bfloat16>(4 * kPerPage);
  auto* v = managed<__nv_bfloat16>(4 * kPerPage);
  for (int i = 0; i < 4 * kPerPage; ++i) v[i] = i / kPerPage;  // Each page holds its own number.
  const int* lengths = managed<int>(2, {32, 5});
  const int* table = managed<int>(4, {3, 0, 2, -1});

  fmha::Arguments arguments{
      .q = fmha::bshd(q, kStep),
      .k = fmha::bshd(k, kCache),
      .v = fmha::bshd(v, kCache),
      .out = fmha::bshd(out, kStep),
      .sequences = {.key_lengths = lengths, .pages = {.data = table, .columns = 2}}};
  const std::size_t bytes = fmha::workspace_bytes(arguments);
  arguments.workspace = {.data = managed<char>(bytes), .bytes = bytes};
  const fmha::Status status = fmha::forward(arguments);
  if (!status.ok()) throw std::runtime_error(status.message());

  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  const float first = out[0];
  const float second = out[kPerQuery];
  std::cout << "the means are " << first << " and " << second << '\n';
  return first == 1.5F && second == 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
