#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstddef>
#include <random>
#include <vector>

namespace support {

/// Normally distributed values, rounded to `T`.
template <class T>
std::vector<T> random_values(int count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<T> values(count);
  for (T& value : values) value = T(normal(engine));
  return values;
}

template <class T>
std::vector<T> transposed(const std::vector<T>& matrix, std::size_t columns) {
  const std::size_t rows = matrix.size() / columns;
  std::vector<T> result(matrix.size());
  for (std::size_t i = 0; i < matrix.size(); ++i)
    result[i % columns * rows + i / columns] = matrix[i];
  return result;
}

/// Whether each element of `d` is that of `a` times `b` transposed, to fp32 accuracy.
/// All three are row-major, and the rows of `a` and `b` are `k` long.
template <class T>
testing::AssertionResult is_product(const std::vector<float>& d, const std::vector<T>& a,
                                    const std::vector<T>& b, std::size_t k) {
  const std::size_t m = a.size() / k;
  const std::size_t n = b.size() / k;
  if (d.size() != m * n) return testing::AssertionFailure() << "d has " << d.size() << " elements";
  for (std::size_t i = 0; i < m * n; ++i) {
    double sum = 0;
    double magnitude = 0;
    for (std::size_t j = 0; j < k; ++j) {
      const double term =
          double{static_cast<float>(a[i / n * k + j])} * static_cast<float>(b[i % n * k + j]);
      sum += term;
      magnitude += std::abs(term);
    }
    if (!(std::abs(d[i] - sum) <= 2e-6 * magnitude)) {
      return testing::AssertionFailure()
             << "d(" << i / n << ", " << i % n << ") is " << d[i] << ", not " << sum;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace support
