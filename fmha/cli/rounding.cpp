#include "rounding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "reference.hpp"

namespace fmha::host {
namespace {

using std::int64_t;

constexpr double kRoundoff = 0x1p-24;  // The relative error of one rounding to fp32.
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A logit, and the range in which a kernel's value of it lies.
struct Logit {
  double low;
  double exact;
  double high;
  const float* value;  // The key's row of V. Null for a sink, which adds nothing to the output.
};

// The scale, the cap and the change to base 2 each round once or twice.
Logit rounded_again(Logit logit) {
  const double error = 4 * kRoundoff * std::abs(logit.exact);
  logit.low -= error;
  logit.high += error;
  return logit;
}

// A dot product rounds `dim` times, at partial sums no larger than the sum of its positive or of
// its negative terms. Errors of random sign add up as sqrt(dim), and twice that is over three
// standard deviations. Tensor cores truncate, which adds a bias of up to a quarter of a rounding a
// term.
Logit logit_of(const Problem& problem, const float* query, const float* key, const float* value,
               double bias) {
  const auto dim = static_cast<double>(problem.q.shape.dim);
  double positive = 0;
  double negative = 0;
  for (int64_t i = 0; i < problem.q.shape.dim; ++i) {
    const double term = static_cast<double>(query[i]) * key[i];
    (term > 0 ? positive : negative) += std::abs(term);
  }
  const double scale = problem.options.scale ? *problem.options.scale : 1 / std::sqrt(dim);
  const double score = (positive - negative) * scale;
  const double error =
      (2 * std::sqrt(dim) + dim / 4) * kRoundoff * std::max(positive, negative) * std::abs(scale);
  const auto capped = [cap = problem.options.softcap](double x) {
    return cap ? *cap * std::tanh(x / *cap) : x;
  };
  const Logit logit =
      rounded_again({capped(score - error), capped(score), capped(score + error), value});
  if (bias == 0) return logit;
  return rounded_again({logit.low + bias, logit.exact + bias, logit.high + bias, value});
}

double log_sum_exp(std::span<const Logit> logits, double Logit::* end) {
  const double largest = std::ranges::max(logits, {}, end).*end;
  double sum = 0;
  for (const Logit& logit : logits) sum += std::exp(logit.*end - largest);
  return largest + std::log(sum);
}

// Null or empty stands for zeros.
double distance(const float* a, std::span<const double> b, int64_t dim) {
  double squares = 0;
  for (int64_t i = 0; i < dim; ++i) {
    const double difference = (a == nullptr ? 0 : a[i]) - (b.empty() ? 0 : b[i]);
    squares += difference * difference;
  }
  return std::sqrt(squares);
}

// An error in one logit moves the row along that key's value minus the row, by the change in the
// key's weight. The keys' errors are independent, so the squares add.
double normalized_allowance(std::span<const Logit> logits, std::span<const double> out) {
  const double lowest_lse = log_sum_exp(logits, &Logit::low);
  double allowance = 0;
  for (const Logit& logit : logits) {
    const double change = std::exp(logit.high - lowest_lse) * -std::expm1(logit.exact - logit.high);
    allowance =
        std::hypot(allowance, std::min(change, 1.0) * distance(logit.value, out, std::ssize(out)));
  }
  return allowance;
}

// Weights are relative to the largest logit, so its error moves all the others together, and its
// own weight is 1 unless another overtakes it.
double unnormalized_allowance(std::span<const Logit> keys, std::span<const double> out) {
  const Logit& top = *std::ranges::max_element(keys, {}, &Logit::exact);
  const int64_t dim = std::ssize(out);
  double allowance = 0;
  double runner_up = -kInfinity;
  for (const Logit& key : keys) {
    if (&key == &top) continue;
    runner_up = std::max(runner_up, key.high);
    const double change =
        std::exp(std::min(key.high - top.low, 0.0)) * -std::expm1(key.exact - key.high);
    allowance = std::hypot(allowance, change * distance(key.value, {}, dim));
  }
  return allowance - std::expm1(top.exact - top.high) * distance(top.value, out, dim) -
         std::expm1(std::min(top.low - runner_up, 0.0)) * distance(top.value, {}, dim);
}

struct Allowance {
  double out = 0;  // The L2 norm of the row's error.
  double lse = 0;
};

Allowance allowance_of(const Problem& problem, int64_t batch, int64_t query, int64_t head,
                       std::span<const double> out) {
  const int64_t kv_head = head / (problem.q.shape.heads / problem.k.shape.heads);
  std::vector<Logit> logits;
  double largest_value = 0;
  for (int64_t key = 0; key < problem.k.shape.seq; ++key) {
    const double bias = bias_of(problem, batch, query, head, key);
    if (bias == -kInfinity) continue;
    const float* value = problem.v.row(batch, key, kv_head);
    logits.push_back(logit_of(problem, problem.q.row(batch, query, head),
                              problem.k.row(batch, key, kv_head), value, bias));
    largest_value = std::max(largest_value, distance(value, {}, std::ssize(out)));
  }
  const std::size_t keys = logits.size();
  if (!problem.sinks.empty() && std::isfinite(problem.sinks[head])) {
    const double sink = problem.sinks[head];
    logits.push_back(rounded_again({sink, sink, sink, nullptr}));
  }
  if (logits.empty()) return {};

  const double lse = log_sum_exp(logits, &Logit::exact);
  Allowance allowance{.lse = std::max(log_sum_exp(logits, &Logit::high) - lse,
                                      lse - log_sum_exp(logits, &Logit::low))};
  if (keys == 0) return allowance;
  allowance.out = problem.options.unnormalized
                      ? unnormalized_allowance(std::span(logits).first(keys), out)
                      : normalized_allowance(logits, out);
  // Where one logit dwarfs the rest, the row may be too small for fp32 to hold beside V itself.
  allowance.out += kRoundoff * largest_value;
  return allowance;
}

// NaN in either leaves `exact` as it is.
void move_towards(std::span<double> exact, const float* actual, double allowance) {
  const double error = distance(actual, exact, std::ssize(exact));
  if (!std::isfinite(error) || !std::isfinite(allowance)) return;
  for (std::size_t i = 0; i < exact.size(); ++i)
    exact[i] = std::lerp(exact[i], actual[i], error <= allowance ? 1 : allowance / error);
}

}  // namespace

Results<double> allow_for_fp32(const Problem& problem, const Results<float>& results,
                               Results<double> exact, std::atomic<int64_t>* rows_done) {
  constexpr double kNegligible = 0.1;  // Of a limit, which leaves that much room for fp32 already.
  const Errors limits = error_limits(problem);
  const Shape shape = problem.out_shape();
  for (int64_t row = 0; row < std::ssize(exact.lse); ++row) {
    const int64_t batch = row / shape.heads / shape.seq;
    const int64_t query = row / shape.heads % shape.seq;
    const int64_t head = row % shape.heads;
    const auto out = std::span(exact.out).subspan(row * shape.dim, shape.dim);
    const Allowance allowance = allowance_of(problem, batch, query, head, out);
    if (allowance.out > kNegligible * limits.overall * distance(nullptr, out, shape.dim))
      move_towards(out, &results.out[row * shape.dim], allowance.out);
    const int64_t at = (batch * shape.heads + head) * shape.seq + query;
    if (!results.lse.empty() && allowance.lse > kNegligible * limits.lse)
      move_towards({&exact.lse[at], 1}, &results.lse[at], allowance.lse);
    if (rows_done != nullptr) ++*rows_done;
  }
  return exact;
}

}  // namespace fmha::host
