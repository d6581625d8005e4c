// cuBLAS: products of real matrices, and the sums that tests commonly need.

#include "sim/runtime/libraries/cublas_call.hpp"
#include "sim/runtime/libraries/matmul.hpp"
#include "sim/runtime/transfers.hpp"

using sim::cublas_call;
using sim::Device;
using sim::given;
using sim::Matrix;
using sim::require;

namespace {

struct Settings {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
};

sim::Handles<cublasHandle_t, Settings>& handles() {
  static auto* const all =
      new sim::Handles<cublasHandle_t, Settings>;  // Outlives static destructors.
  return *all;
}

cublasStatus_t with_settings(cublasHandle_t handle, const std::function<void(Settings&)>& body) {
  return cublas_call([&](Device&) { body(handles().at(handle)); });
}

// A matrix as cuBLAS takes one: column after column, `pitch` elements apart.
struct Operand {
  const void* data;
  cudaDataType type;
  int pitch;
  cublasOperation_t operation = CUBLAS_OP_N;
  long long batch_stride = 0;
  bool is_pointer_array = false;

  // `rows` and `columns` are those after its operation.
  [[nodiscard]] Matrix as_matrix(int rows, int columns) const {
    const bool transposes = operation != CUBLAS_OP_N;
    if (transposes) std::swap(rows, columns);
    require(pitch >= std::max(rows, 1), "a leading dimension is less than its matrix's rows");
    const Matrix stored{.data = data,
                        .type = type,
                        .rows = rows,
                        .columns = columns,
                        .column_stride = pitch,
                        .batch_stride = batch_stride,
                        .is_pointer_array = is_pointer_array};
    return transposes ? stored.transposed() : stored;
  }
};

Matrix column(const void* data, cudaDataType type, int size, int increment) {
  if (increment <= 0) throw sim::Unsupported("cuBLAS with an increment below 1 is not modelled");
  return {.data = data, .type = type, .rows = size, .columns = 1, .row_stride = increment};
}

struct Factors {
  const void* alpha;
  const void* beta;
  cudaDataType type;
};

// A factor that is absent keeps the value that `build` gives it.
cublasStatus_t submit(const char* name, cublasHandle_t handle, const Factors& factors,
                      const std::function<sim::Matmul()>& build) {
  return cublas_call([&](Device& device) {
    const Settings& settings = handles().at(handle);
    const bool on_device = settings.pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
    sim::Matmul matmul = build();
    matmul.alpha = sim::Factor::at(factors.alpha, factors.type, on_device);
    if (factors.beta != nullptr)
      matmul.beta = sim::Factor::at(factors.beta, factors.type, on_device);
    sim::enqueue_matmul(device, settings.stream, name, matmul);
  });
}

cublasStatus_t gemm(const char* name, cublasHandle_t handle, int m, int n, int k,
                    const Factors& factors, const Operand& a, const Operand& b, const Operand& c,
                    int batches = 1) {
  if (a.type != b.type) return CUBLAS_STATUS_NOT_SUPPORTED;
  return submit(name, handle, factors, [&] {
    require(factors.beta != nullptr, "beta is null");
    return sim::Matmul{.a = a.as_matrix(m, k),
                       .b = b.as_matrix(k, n),
                       .c = c.as_matrix(m, n),
                       .d = c.as_matrix(m, n),
                       .batches = batches};
  });
}

cudaDataType factor_type(cublasComputeType_t compute) {
  switch (compute) {
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUDA_R_16F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return CUDA_R_64F;
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

cublasStatus_t copy_matrix(int rows, int columns, int bytes, const void* from, int from_pitch,
                           void* to, int to_pitch) {
  return cublas_call([&](Device& device) {
    require(rows >= 0 && columns >= 0 && bytes > 0 && from_pitch > 0 && to_pitch > 0);
    const auto size = static_cast<std::size_t>(bytes);
    sim::enqueue_copy(device, nullptr,
                      {.start = to,
                       .pitch = to_pitch * size,
                       .width = rows * size,
                       .height = static_cast<std::size_t>(columns)},
                      from, from_pitch * size, cudaMemcpyDefault, sim::Blocking::yes);
  });
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return cublas_call([&](Device&) { given(handle) = handles().add({}); });
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return cublas_call([&](Device&) { handles().remove(handle); });
}
cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
  return cublas_call([&](Device&) { given(version) = CUBLAS_VERSION; });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return with_settings(handle, [&](Settings& settings) { settings.stream = stream; });
}
cublasStatus_t cublasGetStream(cublasHandle_t handle, cudaStream_t* stream) {
  return with_settings(handle, [&](Settings& settings) { given(stream) = settings.stream; });
}
cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
  return with_settings(handle, [&](Settings& settings) { settings.pointer_mode = mode; });
}
cublasStatus_t cublasGetPointerMode(cublasHandle_t handle, cublasPointerMode_t* mode) {
  return with_settings(handle, [&](Settings& settings) { given(mode) = settings.pointer_mode; });
}

// These only permit faster or less exact kernels.
cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with_settings(handle, [&](Settings& settings) { settings.math_mode = mode; });
}
cublasStatus_t cublasGetMathMode(cublasHandle_t handle, cublasMath_t* mode) {
  return with_settings(handle, [&](Settings& settings) { given(mode) = settings.math_mode; });
}
cublasStatus_t cublasSetAtomicsMode(cublasHandle_t handle, cublasAtomicsMode_t /*mode*/) {
  return with_settings(handle, [](Settings&) {});
}
cublasStatus_t cublasSetSmCountTarget(cublasHandle_t handle, int /*count*/) {
  return with_settings(handle, [](Settings&) {});
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* /*workspace*/, size_t /*bytes*/) {
  return with_settings(handle, [](Settings&) {});
}

cublasStatus_t cublasSetMatrix(int rows, int columns, int bytes, const void* from, int from_pitch,
                               void* to, int to_pitch) {
  return copy_matrix(rows, columns, bytes, from, from_pitch, to, to_pitch);
}
cublasStatus_t cublasGetMatrix(int rows, int columns, int bytes, const void* from, int from_pitch,
                               void* to, int to_pitch) {
  return copy_matrix(rows, columns, bytes, from, from_pitch, to, to_pitch);
}
cublasStatus_t cublasSetVector(int size, int bytes, const void* from, int from_step, void* to,
                               int to_step) {
  return copy_matrix(1, size, bytes, from, from_step, to, to_step);
}
cublasStatus_t cublasGetVector(int size, int bytes, const void* from, int from_step, void* to,
                               int to_step) {
  return copy_matrix(1, size, bytes, from, from_step, to, to_step);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  return gemm(__func__, handle, m, n, k, {alpha, beta, factor_type(compute)},
              {a, a_type, lda, a_op}, {b, b_type, ldb, b_op}, {c, c_type, ldc});
}

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op,
                             int m, int n, int k, const float* alpha, const void* a,
                             cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                             int ldb, const float* beta, void* c, cudaDataType c_type, int ldc) {
  return gemm(__func__, handle, m, n, k, {alpha, beta, CUDA_R_32F}, {a, a_type, lda, a_op},
              {b, b_type, ldb, b_op}, {c, c_type, ldc});
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_stride,
    const void* b, cudaDataType b_type, int ldb, long long b_stride, const void* beta, void* c,
    cudaDataType c_type, int ldc, long long c_stride, int batches, cublasComputeType_t compute,
    cublasGemmAlgo_t /*algorithm*/) {
  return gemm(__func__, handle, m, n, k, {alpha, beta, factor_type(compute)},
              {a, a_type, lda, a_op, a_stride}, {b, b_type, ldb, b_op, b_stride},
              {c, c_type, ldc, CUBLAS_OP_N, c_stride}, batches);
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t a_op,
                                   cublasOperation_t b_op, int m, int n, int k, const void* alpha,
                                   const void* const a[], cudaDataType a_type, int lda,
                                   const void* const b[], cudaDataType b_type, int ldb,
                                   const void* beta, void* const c[], cudaDataType c_type, int ldc,
                                   int batches, cublasComputeType_t compute,
                                   cublasGemmAlgo_t /*algorithm*/) {
  return gemm(__func__, handle, m, n, k, {alpha, beta, factor_type(compute)},
              {static_cast<const void*>(a), a_type, lda, a_op, 0, true},
              {static_cast<const void*>(b), b_type, ldb, b_op, 0, true},
              {static_cast<const void*>(c), c_type, ldc, CUBLAS_OP_N, 0, true}, batches);
}

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define SIM_GEMMS(letter, T, type)                                                                \
  cublasStatus_t cublas##letter##gemm(                                                            \
      cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k, \
      const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {   \
    return gemm("cublas" #letter "gemm", handle, m, n, k, {alpha, beta, type},                    \
                {a, type, lda, a_op}, {b, type, ldb, b_op}, {c, type, ldc});                      \
  }                                                                                               \
  cublasStatus_t cublas##letter##gemmStridedBatched(                                              \
      cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k, \
      const T* alpha, const T* a, int lda, long long a_stride, const T* b, int ldb,               \
      long long b_stride, const T* beta, T* c, int ldc, long long c_stride, int batches) {        \
    return gemm(__func__, handle, m, n, k, {alpha, beta, type}, {a, type, lda, a_op, a_stride},   \
                {b, type, ldb, b_op, b_stride}, {c, type, ldc, CUBLAS_OP_N, c_stride}, batches);  \
  }                                                                                               \
  cublasStatus_t cublas##letter##gemmBatched(                                                     \
      cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n, int k, \
      const T* alpha, const T* const a[], int lda, const T* const b[], int ldb, const T* beta,    \
      T* const c[], int ldc, int batches) {                                                       \
    return gemm(__func__, handle, m, n, k, {alpha, beta, type},                                   \
                {static_cast<const void*>(a), type, lda, a_op, 0, true},                          \
                {static_cast<const void*>(b), type, ldb, b_op, 0, true},                          \
                {static_cast<const void*>(c), type, ldc, CUBLAS_OP_N, 0, true}, batches);         \
  }

#define SIM_SUMS(letter, T, type)                                                                  \
  cublasStatus_t cublas##letter##gemv(cublasHandle_t handle, cublasOperation_t op, int m, int n,   \
                                      const T* alpha, const T* a, int lda, const T* x, int x_step, \
                                      const T* beta, T* y, int y_step) {                           \
    if (op != CUBLAS_OP_N) std::swap(m, n);                                                        \
    return submit("cublas" #letter "gemv", handle, {alpha, beta, type}, [&] {                      \
      const Matrix sums = column(y, type, m, y_step);                                              \
      return sim::Matmul{Operand{a, type, lda, op}.as_matrix(m, n), column(x, type, n, x_step),    \
                         sums, sums};                                                              \
    });                                                                                            \
  }                                                                                                \
  cublasStatus_t cublas##letter##geam(                                                             \
      cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int m, int n,         \
      const T* alpha, const T* a, int lda, const T* beta, const T* b, int ldb, T* c, int ldc) {    \
    return submit(__func__, handle, {alpha, beta, type}, [&] {                                     \
      return sim::Matmul{Operand{a, type, lda, a_op}.as_matrix(m, n), std::nullopt,                \
                         Operand{b, type, ldb, b_op}.as_matrix(m, n),                              \
                         Operand{c, type, ldc}.as_matrix(m, n)};                                   \
    });                                                                                            \
  }                                                                                                \
  cublasStatus_t cublas##letter##axpy(cublasHandle_t handle, int n, const T* alpha, const T* x,    \
                                      int x_step, T* y, int y_step) {                              \
    return submit("cublas" #letter "axpy", handle, {alpha, nullptr, type}, [&] {                   \
      const Matrix sums = column(y, type, n, y_step);                                              \
      return sim::Matmul{column(x, type, n, x_step), std::nullopt, sums, sums};                    \
    });                                                                                            \
  }                                                                                                \
  cublasStatus_t cublas##letter##scal(cublasHandle_t handle, int n, const T* alpha, T* x,          \
                                      int step) {                                                  \
    return submit("cublas" #letter "scal", handle, {alpha, nullptr, type}, [&] {                   \
      const Matrix values = column(x, type, n, step);                                              \
      return sim::Matmul{values, std::nullopt, values, values, {}, {.value = 0}};                  \
    });                                                                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

SIM_GEMMS(H, __half, CUDA_R_16F)
SIM_GEMMS(S, float, CUDA_R_32F)
SIM_GEMMS(D, double, CUDA_R_64F)
SIM_SUMS(S, float, CUDA_R_32F)
SIM_SUMS(D, double, CUDA_R_64F)

}  // extern "C"
