#include "host_call.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "reference.hpp"
#include "support/device_buffer.hpp"

namespace fmha::mla::host {
namespace {

using support::DeviceBuffer;

struct Seen {
  std::vector<std::pair<int, int>> keys;  // The pool and the slot.
  std::uint32_t faults = 0;
};

void see_pages(const HostCall& call, int batch, int token, Seen& seen) {
  const HostPool& pool = call.pools[0];
  const int length = pool.lengths[batch];
  const int page_tokens = pool.spec.page_tokens;
  const int visible = call.mask == Mask::causal ? length - (call.seq - 1 - token) : length;
  if (length < 0 || length > pool.width * page_tokens) {
    seen.faults = kBadKeyLength;
    return;
  }
  for (int key = 0; key < length; ++key) {
    const int page = pool.entries[batch * pool.width + key / page_tokens];
    if (page < 0 || page >= pool.spec.pages) {
      seen.faults = kBadPage;
    } else if (key < visible) {
      seen.keys.emplace_back(0, page * page_tokens + key % page_tokens);
    }
  }
}

Seen see(const HostCall& call, int batch, int token) {
  Seen seen;
  if (call.is_dense) {
    see_pages(call, batch, token, seen);
    return seen;
  }
  const int query = batch * call.seq + token;
  for (int which = 0; const HostPool& pool : call.pools) {
    const int length = pool.lengths.empty() ? pool.width : pool.lengths[query];
    if (length < 0 || length > pool.width) return {.keys = {}, .faults = kBadKeyLength};
    for (int i = 0; i < length; ++i) {
      const int slot = pool.entries[query * pool.width + i];
      if (slot >= 0 && slot < pool.spec.pages * pool.spec.page_tokens) {
        seen.keys.emplace_back(which, slot);
      } else if (slot != -1 && call.convention == Convention::fmha) {
        seen.faults = kBadIndex;
      }
    }
    ++which;
  }
  return seen;
}

// The call's numbers.
struct Inputs {
  Type type;
  Shape shape;
  std::vector<std::uint16_t> q;
  std::vector<HostCache> caches;
  std::map<std::pair<int, int>, std::vector<float>> keys;

  explicit Inputs(const HostCall& call)
      : type(call.pools[0].spec.type),
        shape{call.batch, call.seq, call.heads, call.pools[0].spec.dim},
        q(shape.batch * shape.seq * shape.heads * shape.dim) {
    std::mt19937 random(call.seed);
    std::uniform_real_distribution<float> unit(-1.73F, 1.73F);
    for (auto& bits : q) bits = to_bits(type, call.q_size * unit(random));
    for (const HostPool& pool : call.pools) caches.emplace_back(pool.spec).has_free_scales = true;
    std::vector<float> token(shape.dim);
    for (int query = 0; query < call.batch * call.seq; ++query) {
      for (const auto& key : see(call, query / call.seq, query % call.seq).keys) {
        if (keys.contains(key)) continue;
        // Neighbouring groups of channels differ in size, so that a wrong scale shows.
        float size = 1;
        for (std::size_t i = 0; i < token.size(); ++i) {
          if (i % 16 == 0)
            size = std::exp2(unit(random) - (i / 128 % 2 == key.second % 2U ? 2.F : 0));
          token[i] = call.key_mean + call.key_size * size * unit(random);
        }
        keys[key] = key == std::pair(0, call.nan_slot) ? std::vector<float>(token.size(), NAN)
                                                       : caches[key.first].write(key.second, token);
      }
    }
  }

  [[nodiscard]] Strides strides(const HostCall& call, std::int64_t dim) const {
    const Shape rows{shape.batch, shape.seq, shape.heads, dim};
    return call.has_heads_first ? bhsd_strides(rows) : bshd_strides(rows);
  }
};

std::int64_t offset(const Strides& strides, int batch, int token, int head) {
  return batch * strides.batch + token * strides.seq + head * strides.heads;
}

struct DevicePool {
  DeviceBuffer<std::uint8_t> bytes;
  DeviceBuffer<int> entries;
  DeviceBuffer<int> lengths;
};

Results run_on_device(const HostCall& call, const Inputs& inputs) {
  const std::size_t rows = inputs.q.size() / inputs.shape.dim;
  const Type out_type = call.out_is_fp32 ? Type::fp32 : inputs.type;
  const Strides out_strides = inputs.strides(call, kValueDim);
  const DeviceBuffer q(inputs.q);
  const DeviceBuffer<std::uint16_t> out(rows * kValueDim * (call.out_is_fp32 ? 2 : 1));
  const DeviceBuffer<float> lse(rows);
  const DeviceBuffer<float> max_logits(rows);
  const DeviceBuffer sinks(call.sinks);
  const DeviceBuffer faults(std::vector<std::uint32_t>{0});
  Arguments arguments{
      .q = {q.data(), inputs.type, inputs.shape, inputs.strides(call, inputs.shape.dim)},
      .out = {out.data(), out_type, {call.batch, call.seq, call.heads, kValueDim}, out_strides},
      .lse = lse.data(),
      .max_logits = max_logits.data(),
      .mask = call.mask,
      .scale = call.scale,
      .sinks = call.sinks.empty() ? nullptr : sinks.data(),
      .convention = call.convention,
      .faults = faults.data()};

  std::vector<DevicePool> pools;
  for (const HostPool& given : call.pools) {
    const HostCache& cache = inputs.caches[pools.size()];
    Pool& pool = pools.empty() ? arguments.pool : arguments.extra;
    const auto& [bytes, entries, lengths] = pools.emplace_back(DevicePool{
        DeviceBuffer(cache.bytes()), DeviceBuffer(given.entries), DeviceBuffer(given.lengths)});
    pool.cache = cache.view(bytes.data());
    if (call.is_dense) {
      arguments.pages = {.data = entries.data(), .columns = given.width};
      arguments.key_lengths = lengths.data();
      continue;
    }
    pool.indices = {entries.data(), std::int64_t{call.seq} * given.width, given.width};
    pool.width = given.width;
    if (!given.lengths.empty()) pool.lengths = {lengths.data(), call.seq, 1};
  }
  const std::size_t bytes = workspace_bytes(arguments);
  const DeviceBuffer<std::uint8_t> workspace(bytes);
  arguments.workspace = {.data = workspace.data(), .bytes = bytes};
  if (const Status status = forward(arguments); !status.ok())
    throw std::runtime_error(status.message());

  Results results{{}, lse.download(), max_logits.download(), faults.download()[0]};
  const std::vector<std::uint16_t> bits = out.download();
  results.out.resize(rows * kValueDim);
  for (int row = 0; std::cmp_less(row, rows); ++row) {
    const int query = row / call.heads;
    const auto first = offset(out_strides, query / call.seq, query % call.seq, row % call.heads);
    float* values = &results.out[std::size_t{kValueDim} * row];
    if (call.out_is_fp32) {
      std::memcpy(values, &bits[2 * first], sizeof(float) * kValueDim);
    } else {
      for (int i = 0; i < kValueDim; ++i) values[i] = from_bits(inputs.type, bits[first + i]);
    }
  }
  return results;
}

struct ExactRow {
  std::vector<double> out = std::vector<double>(kValueDim);
  double lse = NAN;
  double max_logit = -INFINITY;
};

ExactRow exact_row(const HostCall& call, const std::vector<double>& q,
                   const std::vector<const float*>& keys, int head) {
  ExactRow row;
  const double scale = call.scale.value_or(1 / std::sqrt(q.size()));
  std::vector<double> logits;
  for (const float* key : keys) {
    logits.push_back(scale * std::transform_reduce(q.begin(), q.end(), key, 0.0));
    row.max_logit = std::max(row.max_logit, logits.back());
  }
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit - row.max_logit);
  const double keys_lse = row.max_logit + std::log(sum);
  const double sink = call.sinks.empty() ? -INFINITY : call.sinks[head];
  const double larger = std::max(keys_lse, sink);
  const double lse =
      std::isinf(larger) ? larger : larger + std::log1p(std::exp(-std::abs(keys_lse - sink)));
  for (std::size_t key = 0; key < keys.size(); ++key) {
    const double weight = std::exp(logits[key] - lse);
    for (int i = 0; i < kValueDim; ++i) row.out[i] += weight * keys[key][i];
  }
  row.lse = call.convention == Convention::fmha ? lse : (keys.empty() ? INFINITY : keys_lse);
  return row;
}

// fp32 scores are themselves only so precise.
bool is_near(float actual, double exact, double limit) {
  return actual == exact || std::abs(actual - exact) < limit + 4e-6 * std::abs(exact);
}

}  // namespace

Results HostCall::run() const { return run_on_device(*this, Inputs(*this)); }

testing::AssertionResult HostCall::matches() const {
  const Inputs inputs(*this);
  const Results results = run_on_device(*this, inputs);
  const fmha::host::Errors limits = fmha::host::error_limits(inputs.type);
  std::uint32_t faults = 0;
  for (int query = 0; query < batch * seq; ++query) {
    const Seen seen = see(*this, query / seq, query % seq);
    faults |= seen.faults;
    std::vector<const float*> keys;
    keys.reserve(seen.keys.size());
    for (const auto& key : seen.keys) keys.push_back(inputs.keys.at(key).data());
    const bool is_nan =
        seen.faults != 0 || std::ranges::any_of(keys, [](auto key) { return std::isnan(*key); });

    for (int head = 0; head < heads; ++head) {
      const float* out = &results.out[(std::size_t{1} * query * heads + head) * kValueDim];
      const std::size_t index = (std::size_t{1} * query / seq * heads + head) * seq + query % seq;
      const float lse = results.lse[index];
      const float max_logit = results.max_logits[index];
      auto failure = testing::AssertionFailure()
                     << "query " << query << ", head " << head << ", with " << keys.size()
                     << " keys, has the LSE " << lse << " and the largest logit " << max_logit;
      if (is_nan) {
        if (!std::isnan(lse) ||
            !std::all_of(out, out + kValueDim, [](float x) { return std::isnan(x); }))
          return failure << ", but must be NaN";
        continue;
      }
      std::vector<double> q(inputs.shape.dim);
      const auto first =
          offset(inputs.strides(*this, inputs.shape.dim), query / seq, query % seq, head);
      for (std::size_t i = 0; i < q.size(); ++i) q[i] = from_bits(inputs.type, inputs.q[first + i]);
      const ExactRow exact = exact_row(*this, q, keys, head);
      const double error = fmha::host::relative_error(out, exact.out.data(), kValueDim);
      // Beside a large sink, a row may lie among fp16's subnormal numbers, which are 2^-24 apart.
      const double spacing = inputs.type == Type::fp16 && !out_is_fp32 ? 0x1p-24 : 0;
      const bool is_nearest =
          std::equal(out, out + kValueDim, exact.out.begin(),
                     [&](float x, double y) { return std::abs(x - y) <= spacing; });
      const bool is_right = error < limits.worst_row || is_nearest;
      if (!is_right || !is_near(lse, exact.lse, limits.lse) ||
          !is_near(max_logit, exact.max_logit, limits.lse))
        return failure << " for " << exact.lse << " and " << exact.max_logit << ", and errs by "
                       << error;
    }
  }
  if (results.faults == faults) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the faults are " << results.faults << " for " << faults;
}

}  // namespace fmha::mla::host
