#pragma once

#include <atomic>

#include "host_problem.hpp"

namespace fmha::host {

/// Attention by its definition, in fp64. It shares no code with the kernels.
Results<double> reference(const Problem& problem, std::atomic<std::int64_t>* rows_done = nullptr);

/// By the mask and the window alone.
bool is_visible(const Problem& problem, std::int64_t query, std::int64_t key);

/// What is added to a score. It is minus infinity if anything hides the key.
double bias_of(const Problem& problem, std::int64_t batch, std::int64_t query, std::int64_t head,
               std::int64_t key);

/// What each key's value is multiplied by, in one row of the output.
std::vector<double> key_weights(const Problem& problem, std::int64_t batch, std::int64_t query,
                                std::int64_t head);

/// The query-key pairs of all heads that nothing hides.
std::int64_t visible_pairs(const Problem& problem);

/// How far results are from the reference. A NaN counts as infinitely far.
struct Errors {
  double overall = 0;    // Relative L2.
  double worst_row = 0;  // Relative L2.
  double lse = 0;        // Absolute, of the worst row.

  [[nodiscard]] bool within(const Errors& limits) const {
    return overall < limits.overall && worst_row < limits.worst_row && lse < limits.lse;
  }
};

double relative_error(const float* actual, const double* expected, std::int64_t count);
double absolute_error(float actual, double expected);

/// `results.lse` may be empty.
Errors measure_errors(const Results<float>& results, const Results<double>& expected);
Errors measure_errors(const Problem& problem, const Results<float>& results);

/// The accuracy that the library promises, for queries of this type.
constexpr Errors error_limits(Type type) {
  if (bits_of(type) <= 8) return {.overall = 3.5e-2, .worst_row = 7e-2, .lse = 3e-2};
  const double overall = type == Type::bf16 ? 5e-3 : 1e-3;
  return {.overall = overall, .worst_row = 2 * overall, .lse = 2e-3};
}

inline Errors error_limits(const Problem& problem) {
  return error_limits(problem.q_codes.value_or(problem.type));
}

}  // namespace fmha::host
