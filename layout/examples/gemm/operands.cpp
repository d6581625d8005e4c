#include "operands.hpp"

#include <bit>
#include <cmath>
#include <random>

#include <layout/scales.hpp>

namespace gemm {
namespace {

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::vector<std::uint16_t> random_bf16(std::vector<float>& values, std::minstd_rand& engine) {
  std::uniform_real_distribution<float> uniform(-1, 1);
  std::vector<std::uint16_t> stored(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    stored[i] = std::bit_cast<std::uint32_t>(uniform(engine)) >> 16;
    values[i] = from_bf16(stored[i]);
  }
  return stored;
}

struct Nvfp4 {
  std::vector<std::uint8_t> pairs, scales;
};

Nvfp4 random_nvfp4(std::vector<float>& values, int rows, int k, std::minstd_rand& engine) {
  constexpr float kMagnitudes[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  Nvfp4 stored{.pairs = std::vector<std::uint8_t>(values.size() / 2),
               .scales = std::vector<std::uint8_t>(values.size() / 16)};
  for (std::size_t first = 0; first < values.size(); first += 16) {
    const int scale = 0x28 + static_cast<int>(engine() % 24);  // From 1/4 to just below 2.
    stored.scales[first / 16] = scale;
    const float factor = std::ldexp(static_cast<float>(8 + scale % 8), scale / 8 - 10);
    for (std::size_t i = first; i < first + 16; ++i) {
      const unsigned code = engine() % 16;
      stored.pairs[i / 2] |= code << i % 2 * 4;
      values[i] = (code < 8 ? factor : -factor) * kMagnitudes[code % 8];
    }
  }
  stored.scales =
      pack_scales(layout::scale_layout(layout::Scaling::ue4m3_per16, rows, k), stored.scales);
  return stored;
}

}  // namespace

// 0xFF is a NaN, so an element that no thread writes is wrong.
void* Operands::allocate(std::size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes));
  allocations_.emplace_back(memory, cudaFree);
  check(cudaMemset(memory, 0xFF, bytes));
  return memory;
}

template <class T>
const void* Operands::upload(const std::vector<T>& values) {
  void* memory = allocate(values.size() * sizeof(T));
  check(cudaMemcpy(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return memory;
}

Operands::Operands(Extents size, Format format, Epilogue epilogue) {
  const std::size_t k = size.k;
  problem_.size = size;
  problem_.d = allocate(sizeof(std::uint16_t) * size.m * size.n);
  a_.resize(size.m * k);
  b_.resize(size.n * k);
  std::minstd_rand engine;
  if (epilogue == Epilogue::bias_gelu) {
    bias_.resize(size.n);
    random_bf16(bias_, engine);
    problem_.bias = static_cast<const float*>(upload(bias_));
  }
  if (format == Format::bf16) {
    problem_.a = upload(random_bf16(a_, engine));
    problem_.b = upload(random_bf16(b_, engine));
    return;
  }
  const Nvfp4 a = random_nvfp4(a_, size.m, size.k, engine);
  const Nvfp4 b = random_nvfp4(b_, size.n, size.k, engine);
  problem_.a = upload(a.pairs);
  problem_.b = upload(b.pairs);
  problem_.a_scales = upload(a.scales);
  problem_.b_scales = upload(b.scales);
}

Operands::Verdict Operands::verify() const {
  const std::size_t n = problem_.size.n;
  const std::size_t k = problem_.size.k;
  std::vector<std::uint16_t> d(problem_.size.m * n);
  check(cudaGetLastError());
  check(cudaMemcpy(d.data(), problem_.d, d.size() * sizeof d[0], cudaMemcpyDeviceToHost));

  // An odd step visits every column of a tile.
  const std::size_t step = (d.size() * k >> 29) | 1;
  Verdict verdict;
  for (std::size_t at = 0; at < d.size(); at += step, ++verdict.checked) {
    const float* a = &a_[at / n * k];
    const float* b = &b_[at % n * k];
    double sum = 0;
    double magnitude = 0;
    for (std::size_t i = 0; i < k; ++i) {
      sum += a[i] * b[i];
      magnitude += std::abs(a[i] * b[i]);
    }
    if (!bias_.empty()) {
      sum += bias_[at % n];
      sum *= (1 + std::erf(sum / std::sqrt(2.0))) / 2;
      magnitude = (magnitude + std::abs(bias_[at % n])) * 1.13;  // GELU's steepest slope.
    }
    // D is rounded to 8 bits, and each 16 of K may cut off the last bit of an fp32 sum.
    const double allowed =
        std::abs(sum) * 0x1p-8 + magnitude * 0x1p-23 * (static_cast<double>(k) / 16 + 4);
    verdict.wrong += std::abs(from_bf16(d[at]) - sum) <= allowed ? 0 : 1;
  }
  return verdict;
}

}  // namespace gemm
