#include "reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace fmha::host {
namespace {

using std::int64_t;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_visible(const Problem& problem, int64_t query, int64_t key) {
  const Arguments& options = problem.options;
  const int64_t ahead = key - (query + problem.k.shape.seq - problem.q.shape.seq);
  if (options.mask == Mask::causal && ahead > 0) return false;
  if (options.mask == Mask::causal_top_left && key > query) return false;
  return ahead <= options.window.right.value_or(INT64_MAX) &&
         -ahead <= options.window.left.value_or(INT64_MAX);
}

double score(const Problem& problem, const float* query, const float* key) {
  const int64_t dim = problem.q.shape.dim;
  const double dot =
      std::transform_reduce(query, query + dim, key, 0.0, std::plus{}, std::multiplies<double>{});
  const double scaled = dot * (problem.options.scale ? *problem.options.scale
                                                     : 1 / std::sqrt(static_cast<double>(dim)));
  const auto cap = problem.options.softcap;
  return cap ? *cap * std::tanh(scaled / *cap) : scaled;
}

// Adds one query's result to `out`, and returns its LSE.
double attend(const Problem& problem, int64_t batch, int64_t query, int64_t head, double* out) {
  const int64_t kv_head = head / (problem.q.shape.heads / problem.k.shape.heads);
  std::vector<std::pair<double, const float*>> terms;
  double largest = -kInfinity;
  for (int64_t key = 0; key < problem.k.shape.seq; ++key) {
    if (!is_visible(problem, query, key)) continue;
    terms.emplace_back(
        score(problem, problem.q.row(batch, query, head), problem.k.row(batch, key, kv_head)),
        problem.v.row(batch, key, kv_head));
    largest = std::max(largest, terms.back().first);
  }
  const double sink = problem.sinks.empty() ? -kInfinity : problem.sinks[head];
  if (terms.empty()) return sink;

  const double shift = std::max(largest, sink);
  double total = std::exp(sink - shift);
  for (const auto& [logit, value] : terms) total += std::exp(logit - shift);
  for (const auto& [logit, value] : terms) {
    const double weight =
        problem.options.unnormalized ? std::exp(logit - largest) : std::exp(logit - shift) / total;
    for (int64_t i = 0; i < problem.v.shape.dim; ++i) out[i] += weight * value[i];
  }
  return shift + std::log(total);
}

double relative_error(const float* actual, const double* expected, int64_t count) {
  double error = 0;
  double norm = 0;
  for (int64_t i = 0; i < count; ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  if (std::isnan(error)) return kInfinity;
  return error == 0 ? 0 : std::sqrt(error / norm);
}

}  // namespace

Results<double> reference(const Problem& problem) {
  const Shape shape = problem.out_shape();
  Results<double> results{.out = std::vector<double>(element_count(shape)),
                          .lse = std::vector<double>(shape.batch * shape.heads * shape.seq)};
  double* out = results.out.data();
  for (int64_t batch = 0; batch < shape.batch; ++batch) {
    for (int64_t query = 0; query < shape.seq; ++query) {
      for (int64_t head = 0; head < shape.heads; ++head, out += shape.dim) {
        results.lse[(batch * shape.heads + head) * shape.seq + query] =
            attend(problem, batch, query, head, out);
      }
    }
  }
  return results;
}

int64_t visible_pairs(const Problem& problem) {
  int64_t pairs = 0;
  for (int64_t query = 0; query < problem.q.shape.seq; ++query) {
    for (int64_t key = 0; key < problem.k.shape.seq; ++key)
      pairs += is_visible(problem, query, key) ? 1 : 0;
  }
  return pairs;
}

Errors measure_errors(const Problem& problem, const Results<float>& results) {
  const Results<double> expected = reference(problem);
  const int64_t dim = problem.v.shape.dim;
  Errors errors{
      .overall = relative_error(results.out.data(), expected.out.data(), std::ssize(expected.out))};
  for (int64_t row = 0; row < std::ssize(expected.lse); ++row) {
    errors.worst_row = std::max(
        errors.worst_row, relative_error(&results.out[row * dim], &expected.out[row * dim], dim));
    const double miss =
        results.lse[row] == expected.lse[row] ? 0 : std::abs(results.lse[row] - expected.lse[row]);
    errors.lse = std::isnan(miss) ? kInfinity : std::max(errors.lse, miss);
  }
  return errors;
}

}  // namespace fmha::host
