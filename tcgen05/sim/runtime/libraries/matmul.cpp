#include "sim/runtime/libraries/matmul.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <vector>

#include "sim/numerics/float_format.hpp"

namespace sim {
namespace {

using std::int64_t;
using Values = std::vector<double>;  // A matrix, row after row.

struct ElementType {
  int bits;
  std::optional<FloatFormat> format{};  // Otherwise it is an integer.
  bool is_signed = true;
};

ElementType element_type(cudaDataType type) {
  switch (type) {
    case CUDA_R_64F: return {.bits = 64, .format = kF64Format};
    case CUDA_R_32F: return {.bits = 32, .format = kF32Format};
    case CUDA_R_16F: return {.bits = 16, .format = kF16Format};
    case CUDA_R_16BF: return {.bits = 16, .format = kBf16Format};
    case CUDA_R_8F_E4M3: return {.bits = 8, .format = kE4m3Format};
    case CUDA_R_8F_E5M2: return {.bits = 8, .format = kE5m2Format};
    case CUDA_R_4F_E2M1: return {.bits = 4, .format = kE2m1Format};
    case CUDA_R_32I: return {.bits = 32};
    case CUDA_R_8I: return {.bits = 8};
    case CUDA_R_8U:
    case CUDA_R_8F_UE8M0: return {.bits = 8, .is_signed = false};
    default: throw Unsupported(fmt::format("cuBLAS on cudaDataType {} is not modelled", +type));
  }
}

double load(const void* data, const ElementType& type, int64_t index) {
  std::uint64_t code = 0;
  std::memcpy(&code, static_cast<const std::byte*>(data) + index * type.bits / 8,
              (type.bits + 7) / 8);
  if (type.bits == 4) code = code >> index % 2 * 4 & 0xF;
  if (type.format) return type.format->decode(code);
  const int unused = type.is_signed ? 64 - type.bits : 0;
  return static_cast<double>(static_cast<int64_t>(code << unused) >> unused);
}

// The 8-bit types saturate.
void store(std::byte* data, const ElementType& type, int64_t index, double value) {
  if (type.bits == 8 && !type.format) value = std::clamp(value, -128.0, 127.0);
  const std::uint64_t code =
      type.format ? type.format->encode(value, Rounding::nearest_even, type.bits == 8)
                  : std::llrint(value);
  std::memcpy(data + index * type.bits / 8, &code, type.bits / 8);
}

// OpenBLAS makes a large product many times faster, but the simulator must run where it is absent.
Values multiply(const Values& a, const Values& b, int m, int n, int k) {
  constexpr int kRowMajor = 101;
  constexpr int kAsIs = 111;
  constexpr int kTransposed = 112;
  constexpr double kLeastWorthLoading = 1e6;
  using Dgemm = void(int, int, int, int, int, int, double, const double*, int, const double*, int,
                     double, double*, int);
  Values product(static_cast<std::size_t>(m) * n);
  if (1.0 * m * n * k >= kLeastWorthLoading) {
    static void* const library = dlopen("libopenblas.so.0", RTLD_LAZY | RTLD_LOCAL);
    if (void* dgemm = library == nullptr ? nullptr : dlsym(library, "cblas_dgemm")) {
      reinterpret_cast<Dgemm*>(dgemm)(kRowMajor, kAsIs, kTransposed, m, n, k, 1, a.data(), k,
                                      b.data(), k, 0, product.data(), n);
      return product;
    }
  }
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      double sum = 0;
      for (int64_t x = 0; x < k; ++x) sum += a[i * k + x] * b[j * k + x];
      product[i * n + j] = sum;
    }
  }
  return product;
}

double activate(Matmul::Activation activation, double x) {
  if (activation == Matmul::Activation::relu) return x < 0 ? 0 : x;
  if (activation == Matmul::Activation::none) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

// One run of a Matmul, with a record of the memory that it touches.
class MatmulRun {
 public:
  MatmulRun(Device& device, const Matmul& matmul) : device_(device), matmul_(matmul) {}

  void run(const Task& task) {
    for (int64_t batch = 0; batch < matmul_.batches; ++batch) run_batch(batch);
    if (matmul_.largest != nullptr) {
      touch(Rows::one(matmul_.largest, sizeof(float)), writes_);
      *matmul_.largest = static_cast<float>(largest_);
    }
    device_.note_transfer(task, reads_, writes_);
  }

 private:
  void touch(const Rows& rows, std::vector<Rows>& record) {
    if (rows.empty()) return;
    std::ignore =
        device_.memory().require(reinterpret_cast<std::uint64_t>(rows.start), rows.span());
    record.push_back(rows);
  }

  std::byte* locate(const Matrix& matrix, int64_t batch, std::vector<Rows>& record) {
    const int64_t bits = element_type(matrix.type).bits;
    const void* start =
        static_cast<const std::byte*>(matrix.data) + batch * matrix.batch_stride * bits / 8;
    if (matrix.is_pointer_array) {
      const void* const* entry = static_cast<const void* const*>(matrix.data) + batch;
      touch(Rows::one(static_cast<const void*>(entry), sizeof(void*)), reads_);
      start = *entry;
    }
    // The axis of stride 1 is the contiguous one. A vector with an increment has neither.
    const Matrix by_column =
        matrix.row_stride == 1 || (matrix.rows == 1 && matrix.column_stride != 1)
            ? matrix
            : matrix.transposed();
    const Rows rows{.start = start,
                    .pitch = static_cast<std::size_t>(by_column.column_stride * bits / 8),
                    .width = static_cast<std::size_t>((by_column.rows * bits + 7) / 8),
                    .height = static_cast<std::size_t>(by_column.columns)};
    touch(rows, record);
    return rows.row(0);
  }

  Values read(const Matrix& matrix, int64_t batch) {
    const std::byte* data = locate(matrix, batch, reads_);
    const ElementType type = element_type(matrix.type);
    Values values;
    values.reserve(matrix.rows * matrix.columns);
    for (int64_t i = 0; i < matrix.rows; ++i) {
      for (int64_t j = 0; j < matrix.columns; ++j)
        values.push_back(load(data, type, i * matrix.row_stride + j * matrix.column_stride));
    }
    return values;
  }

  double read(const Factor& factor) {
    if (factor.on_device == nullptr) return factor.value;
    return read({.data = factor.on_device, .type = factor.type, .rows = 1, .columns = 1}, 0)[0];
  }

  // A tile has 4 scales for each of 128 rows, with every 32nd row's side by side.
  Values read(const Matrix& matrix, const VectorScales& scales, int64_t batch) {
    Values values = read(matrix, batch);
    if (scales.data == nullptr) return values;
    const int64_t block = scales.block;
    const int64_t tiles_along_k = block == 0 ? 0 : (matrix.columns + 4 * block - 1) / (4 * block);
    const int64_t count =
        block == 0 ? matrix.rows : (matrix.rows + 127) / 128 * tiles_along_k * 512;
    Values factors = read({.data = scales.data,
                           .type = scales.type,
                           .rows = count,
                           .columns = 1,
                           .batch_stride = count},
                          batch);
    if (scales.type == CUDA_R_8F_UE8M0) {
      for (double& code : factors) code = code == 255 ? NAN : std::exp2(code - 127);
    }
    for (int64_t i = 0; i < matrix.rows; ++i) {
      for (int64_t k = 0; k < matrix.columns; ++k) {
        values[i * matrix.columns + k] *=
            factors[block == 0 ? i
                               : (i / 128 * tiles_along_k + k / block / 4) * 512 + i % 32 * 16 +
                                     i % 128 / 32 * 4 + k / block % 4];
      }
    }
    return values;
  }

  // As in BLAS, a factor of 0 leaves its matrices unread, so that they may hold NaNs.
  void run_batch(int64_t batch) {
    const Matrix& d = matmul_.d;
    std::byte* data = locate(d, batch, writes_);
    Values sums(d.rows * d.columns);
    const auto add = [&](double factor, const Values& terms) {
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += factor * terms[i];
    };
    if (const double alpha = read(matmul_.alpha); alpha != 0) {
      const Values a = read(matmul_.a, matmul_.a_scales, batch);
      add(alpha * read(matmul_.a_scale) * read(matmul_.b_scale),
          matmul_.b ? multiply(a, read(matmul_.b->transposed(), matmul_.b_scales, batch),
                               static_cast<int>(d.rows), static_cast<int>(d.columns),
                               static_cast<int>(matmul_.a.columns))
                    : a);
    }
    if (const double beta = read(matmul_.beta); beta != 0)
      add(beta * read(matmul_.c_scale), read(matmul_.c, batch));
    if (matmul_.bias) add(1, read(*matmul_.bias, batch));

    const double d_scale = read(matmul_.d_scale);
    const ElementType type = element_type(d.type);
    for (int64_t i = 0; i < d.rows; ++i) {
      for (int64_t j = 0; j < d.columns; ++j) {
        const double value = activate(matmul_.activation, sums[i * d.columns + j]);
        largest_ = std::max(largest_, std::abs(value));
        store(data, type, i * d.row_stride + j * d.column_stride, d_scale * value);
      }
    }
  }

  Device& device_;
  const Matmul& matmul_;
  std::vector<Rows> reads_;
  std::vector<Rows> writes_;
  double largest_ = 0;
};

}  // namespace

Matrix Matrix::transposed() const {
  Matrix other = *this;
  std::swap(other.rows, other.columns);
  std::swap(other.row_stride, other.column_stride);
  return other;
}

Factor Factor::at(const void* pointer, cudaDataType type, bool is_on_device) {
  require(pointer != nullptr, "alpha or beta is null");
  if (is_on_device) return {.on_device = pointer, .type = type};
  return {.value = load(pointer, element_type(type), 0)};
}

void enqueue_matmul(Device& device, cudaStream_t stream, const std::string& name,
                    const Matmul& matmul) {
  const Matrix& d = matmul.d;
  const auto is_like_d = [&](const Matrix& other) {
    return other.rows == d.rows && other.columns == d.columns;
  };
  require(matmul.batches >= 0 && std::min({d.rows, d.columns, matmul.a.columns}) >= 0 &&
              std::max({d.rows, d.columns, matmul.a.columns}) <= INT32_MAX,
          "a size is negative, or too large");
  require(is_like_d(matmul.c) &&
              (matmul.b ? matmul.a.rows == d.rows && matmul.b->columns == d.columns &&
                              matmul.a.columns == matmul.b->rows
                        : is_like_d(matmul.a)),
          "the matrices' shapes do not agree");
  if (element_type(d.type).bits < 8)
    throw Unsupported(name + " with a 4-bit result is not modelled");
  if (d.rows == 0 || d.columns == 0) return;
  const auto run = [&device, name, matmul](const Task& task) {
    try {
      MatmulRun(device, matmul).run(task);
    } catch (const Fault& fault) {
      throw Fault(fault.rule(), fmt::format("{}, in {}", fault.what(), name));
    }
  };
  device.streams().enqueue(stream, {.what = name, .run = run});
}

}  // namespace sim
