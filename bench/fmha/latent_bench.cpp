// Latent attention on FlashMLA's benchmark shapes: sparse prefill, sparse decode from an FP8 cache,
// and dense decode.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "fmha/mla/host_cache.hpp"
#include "gpu_timing.hpp"
#include "reference.hpp"

namespace fmha::mla::host {
namespace {

using support::DeviceBuffer;

constexpr int kPageTokens = 64;

// The simulator runs a small problem, and models one with small caches.
int shrunk(std::int64_t whole, int small) {
  return bench::wants_small_problem() ? small : static_cast<int>(whole);
}

// Fills an array on the device with copies of `pattern`.
template <class T>
DeviceBuffer<T> repeated(const std::vector<T>& pattern, std::size_t size) {
  DeviceBuffer<T> buffer(size);
  std::size_t filled = std::min(pattern.size(), size);
  support::check(
      cudaMemcpy(buffer.data(), pattern.data(), filled * sizeof(T), cudaMemcpyHostToDevice));
  for (; filled < size; filled *= 2) {
    support::check(cudaMemcpy(buffer.data() + filled, buffer.data(),
                              std::min(filled, size - filled) * sizeof(T),
                              cudaMemcpyDeviceToDevice));
  }
  return buffer;
}

// A call with its arrays. Queries and keys repeat, since drawing gigabytes would take minutes.
class Call {
 public:
  explicit Call(const Shape& q)
      : rows_(q.batch * q.seq * q.heads),
        queries_(draw_queries(q.dim)),
        q_(repeated(queries_, rows_ * q.dim)),
        out_(rows_ * kValueDim) {
    const Shape out{q.batch, q.seq, q.heads, kValueDim};
    arguments_.q = {q_.data(), Type::bf16, q, bshd_strides(q)};
    arguments_.out = {out_.data(), Type::bf16, out, bshd_strides(out)};
  }

  /// Gives each query a list of `width` random slots.
  void add_pool(CacheFormat format, std::int64_t slots, int width) {
    const Shape& q = arguments_.q.shape;
    const Cache cache = make_cache(format, slots / kPageTokens);
    std::vector<int> indices(q.batch * q.seq * width);
    for (int& index : indices) index = static_cast<int>(random_() % (cache.pages * kPageTokens));
    for (const int slot : std::span(indices).last(width)) see(slot);
    (arguments_.pool.width == 0 ? arguments_.pool : arguments_.extra) = {
        .cache = cache, .indices = {upload(indices), q.seq * width, width}, .width = width};
    keys_ += q.batch * width;
  }

  /// Gives each sequence a random length, and pages of its own in random places.
  void add_pages(int mean_keys) {
    const Shape& q = arguments_.q.shape;
    std::vector<int> lengths(q.batch);
    std::normal_distribution<double> spread(mean_keys, mean_keys / 2.0);
    for (int& length : lengths) length = std::max<int>(static_cast<int>(spread(random_)), 2);
    keys_ = std::reduce(lengths.begin(), lengths.end(), std::int64_t{0});
    const Cache cache = make_cache(CacheFormat::plain, keys_ / kPageTokens + q.batch);
    std::vector<int> pages(cache.pages);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random_);

    const int columns = std::ranges::max(lengths) / kPageTokens + 1;
    std::vector<int> table(q.batch * columns);
    for (std::size_t sequence = 0, used = 0; sequence < lengths.size(); ++sequence) {
      for (int column = 0; column * kPageTokens < lengths[sequence]; ++column)
        table[sequence * columns + column] = pages[used++ % pages.size()];
    }
    for (int key = 0; key < lengths.back(); ++key)
      see(std::span(table).last(columns)[key / kPageTokens] * kPageTokens + key % kPageTokens);
    arguments_.pool.cache = cache;
    arguments_.pages = {upload(table), columns};
    arguments_.key_lengths = upload(lengths);
    arguments_.mask = Mask::causal;
  }

  /// With few rows to a sequence, it counts the bytes of the keys.
  void check_and_time(benchmark::State& state) {
    const std::size_t bytes = workspace_bytes(arguments_);
    const DeviceBuffer<std::uint8_t> workspace(bytes);
    arguments_.workspace = {workspace.data(), bytes};
    const auto [batch, seq, heads, dim] = arguments_.q.shape;
    const bool counts_bytes = seq * heads < 64;
    const std::int64_t amount = 2 * keys_ * (counts_bytes ? dim : seq * heads * (dim + kValueDim));
    const auto launch = [&] {
      if (const Status status = forward(arguments_); !status.ok())
        throw std::runtime_error(status.message());
    };
    bench::check_and_time(state, counts_bytes ? "bytes" : "FLOP", static_cast<double>(amount),
                          launch, [&] { return last_row_is_right(); });
  }

 private:
  std::vector<std::uint16_t> draw_queries(std::int64_t dim) {
    std::vector<std::uint16_t> bits(shrunk(1021, 7) * dim);
    for (std::uint16_t& value : bits) value = to_bits(Type::bf16, normal_(random_));
    return bits;
  }

  Cache make_cache(CacheFormat format, std::int64_t pages) {
    if (bench::is_modelled()) pages = std::min<std::int64_t>(pages, 3000);
    const int dim = static_cast<int>(arguments_.q.shape.dim);
    const int drawn_pages = shrunk(31, 1);
    HostCache drawn(
        {.format = format, .dim = dim, .pages = drawn_pages, .page_tokens = kPageTokens});
    tokens_.clear();
    std::vector<float> token(dim);
    for (int slot = 0; slot < drawn.slots(); ++slot) {
      for (float& x : token) x = from_bits(Type::bf16, to_bits(Type::bf16, normal_(random_)));
      tokens_.push_back(drawn.write(slot, token));
    }
    caches_.push_back(repeated(drawn.bytes(), drawn.bytes().size() / drawn_pages * pages));
    MutableCache cache = drawn.view(caches_.back().data());
    cache.pages = pages;
    return cache;
  }

  const int* upload(const std::vector<int>& values) {
    return integers_.emplace_back(values).data();
  }

  // The last query sees this slot of the latest cache.
  void see(int slot) { last_keys_.push_back(tokens_[slot % tokens_.size()]); }

  [[nodiscard]] bool last_row_is_right() const {
    const std::int64_t dim = arguments_.q.shape.dim;
    const std::uint16_t* query = &queries_[(rows_ - 1) * dim % queries_.size()];
    std::vector<double> exact(kValueDim);
    double total = 0;
    for (const std::vector<float>& key : last_keys_) {
      double score = 0;
      for (int i = 0; i < dim; ++i) score += double{from_bits(Type::bf16, query[i])} * key[i];
      const double weight = std::exp(score / std::sqrt(dim));
      total += weight;
      for (int i = 0; i < kValueDim; ++i) exact[i] += weight * key[i];
    }
    const std::vector<std::uint16_t> out = out_.download();
    std::vector<float> row(kValueDim);
    for (int i = 0; i < kValueDim; ++i) {
      exact[i] /= total;
      row[i] = from_bits(Type::bf16, out[(rows_ - 1) * kValueDim + i]);
    }
    return fmha::host::relative_error(row.data(), exact.data(), kValueDim) <
           fmha::host::error_limits(Type::bf16).worst_row;
  }

  std::mt19937 random_;  // NOLINT(bugprone-random-generator-seed): every run times the same call.
  std::normal_distribution<double> normal_;
  std::size_t rows_;
  std::vector<std::uint16_t> queries_;
  DeviceBuffer<std::uint16_t> q_;
  DeviceBuffer<std::uint16_t> out_;
  std::vector<DeviceBuffer<std::uint8_t>> caches_;
  std::vector<DeviceBuffer<int>> integers_;
  std::vector<std::vector<float>> tokens_;
  std::vector<std::vector<float>> last_keys_;
  std::int64_t keys_ = 0;  // Of one query of each sequence, summed.
  Arguments arguments_;
};

// Sparse prefill. modelled.py would take a case with that word in its name for a dense one.
void latent_prompt(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  Call call({.batch = shrunk(4096, 1), .seq = 1, .heads = state.range(1), .dim = state.range(0)});
  call.add_pool(CacheFormat::plain, shrunk(32768, 128), shrunk(state.range(2), 64));
  call.check_and_time(state);
}

// V3.2 has a dim of 576. V4 has 512, and a window of 128 keys beside its pool.
void latent_fp8(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  const bool is_v4 = state.range(0) == kValueDim;
  const CacheFormat format = is_v4 ? CacheFormat::v4 : CacheFormat::v32;
  const int batch = shrunk(state.range(3), 1);
  const int slots = batch * shrunk(is_v4 ? 16384 : 32768, 128);
  Call call({.batch = batch, .seq = shrunk(2, 1), .heads = state.range(1), .dim = state.range(0)});
  if (is_v4) call.add_pool(format, slots, shrunk(128, 8));
  call.add_pool(format, slots, shrunk(state.range(2), 64));
  call.check_and_time(state);
}

void latent_dense(benchmark::State& state) {
  if (!bench::require_gpu(state, 9, 10)) return;
  Call call({.batch = shrunk(128, 1),
             .seq = state.range(2),
             .heads = state.range(1),
             .dim = state.range(0)});
  call.add_pages(shrunk(state.range(3), 64));
  call.check_and_time(state);
}

BENCHMARK(latent_prompt)
    ->ArgNames({"dim", "heads", "keys"})
    ->Args({576, 128, 2048})
    ->Args({512, 64, 512})
    ->Args({512, 128, 1024})
    ->Apply(bench::sampled_on_gpu);
BENCHMARK(latent_fp8)
    ->ArgNames({"dim", "heads", "keys", "batch"})
    ->ArgsProduct({{576}, {128}, {2048}, {2, 74, 128}})
    ->ArgsProduct({{512}, {64}, {512}, {74}})
    ->ArgsProduct({{512}, {128}, {1024}, {74}})
    ->Apply(bench::sampled_on_gpu);
BENCHMARK(latent_dense)
    ->ArgNames({"dim", "heads", "queries", "keys"})
    ->Args({576, 128, 1, 4096})
    ->Args({576, 128, 2, 16384})
    ->ArgsProduct({{512, 576}, {16}, {1}, {4096, 16384}})
    ->Apply(bench::sampled_on_gpu);

}  // namespace
}  // namespace fmha::mla::host
