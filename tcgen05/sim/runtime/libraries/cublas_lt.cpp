// cuBLASLt's matmul. Its descriptors need no GPU, so they are NVIDIA's own.

#include <cublasLt.h>
#include <fmt/core.h>

#include "sim/runtime/libraries/cublas_call.hpp"
#include "sim/runtime/libraries/matmul.hpp"

using sim::cublas_call;
using sim::Device;
using sim::Factor;
using sim::given;
using sim::Matmul;
using sim::Matrix;
using sim::require;

namespace {

constexpr const char* kLibrary = "libcublasLt.so.13";

template <class T, class Descriptor, class Name>
T attribute(const char* getter, Descriptor descriptor, Name name) {
  using Getter = cublasStatus_t(Descriptor, Name, void*, size_t, size_t*);
  T value{};
  size_t size = 0;
  require(
      sim::nvidia_function<Getter>(kLibrary, getter)(descriptor, name, static_cast<void*>(&value),
                                                     sizeof(T), &size) == CUBLAS_STATUS_SUCCESS,
      "a descriptor is invalid");
  return value;
}

template <class T = std::int32_t>
T attribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name) {
  return attribute<T>("cublasLtMatrixLayoutGetAttribute", layout, name);
}

template <class T = std::int32_t>
T attribute(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t name) {
  return attribute<T>("cublasLtMatmulDescGetAttribute", operation, name);
}

[[noreturn]] void refuse(const char* what, int value) {
  throw sim::Unsupported(fmt::format("cublasLtMatmul with {} {} is not modelled", what, value));
}

Matrix matrix_of(const void* data, cublasLtMatrixLayout_t layout, int operation = CUBLAS_OP_N) {
  const int order = attribute(layout, CUBLASLT_MATRIX_LAYOUT_ORDER);
  if (order > CUBLASLT_ORDER_ROW) refuse("cublasLtOrder_t", order);
  const auto pitch = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_LD);
  const bool by_row = order == CUBLASLT_ORDER_ROW;
  const Matrix stored{
      .data = data,
      .type = attribute<cudaDataType>(layout, CUBLASLT_MATRIX_LAYOUT_TYPE),
      .rows = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
      .columns = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_COLS),
      .row_stride = by_row ? pitch : 1,
      .column_stride = by_row ? 1 : pitch,
      .batch_stride = attribute<std::int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET),
      .is_pointer_array = attribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_MODE) ==
                          CUBLASLT_BATCH_MODE_POINTER_ARRAY};
  require(pitch >= (by_row ? stored.columns : stored.rows), "a leading dimension is too small");
  return operation == CUBLAS_OP_N ? stored : stored.transposed();
}

// `vector` is null for C and D, which take one scale for all.
void read_scale(cublasLtMatmulDesc_t operation, cublasLtMatmulDescAttributes_t pointer_name,
                cublasLtMatmulDescAttributes_t mode_name, Factor& whole,
                sim::VectorScales* vector) {
  const auto* data = attribute<const void*>(operation, pointer_name);
  const int mode = attribute(operation, mode_name);
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F) {
    whole.on_device = data;
    return;
  }
  if (vector == nullptr || mode > CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
    refuse("scale mode", mode);
  require(data != nullptr, "a scale's pointer is null");
  vector->data = data;
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3) *vector = {data, CUDA_R_8F_E4M3, 16};
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC32_UE8M0) *vector = {data, CUDA_R_8F_UE8M0, 32};
}

void read_epilogue(cublasLtMatmulDesc_t operation, Matmul& matmul) {
  const int epilogue = attribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE);
  const int activation = epilogue & ~(CUBLASLT_EPILOGUE_BIAS | CUBLASLT_EPILOGUE_DEFAULT);
  if (activation == CUBLASLT_EPILOGUE_RELU) matmul.activation = Matmul::Activation::relu;
  if (activation == CUBLASLT_EPILOGUE_GELU) matmul.activation = Matmul::Activation::gelu;
  if (activation != 0 && matmul.activation == Matmul::Activation::none)
    refuse("epilogue", epilogue);
  if ((epilogue & CUBLASLT_EPILOGUE_BIAS) == 0) return;

  const auto is_fp8 = [](cudaDataType type) {
    return type == CUDA_R_8F_E4M3 || type == CUDA_R_8F_E5M2;
  };
  cudaDataType type = matmul.d.type;
  if (is_fp8(type)) type = matmul.c.type;
  if (is_fp8(matmul.a.type) && type == CUDA_R_32F) type = CUDA_R_16BF;
  if (type == CUDA_R_8I) type = CUDA_R_32F;
  if (const int chosen = attribute(operation, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE);
      chosen >= 0 && chosen < 255)
    type = static_cast<cudaDataType>(chosen);
  matmul.bias = Matrix{
      .data = attribute<const void*>(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER),
      .type = type,
      .rows = matmul.d.rows,
      .columns = matmul.d.columns,
      .batch_stride = attribute<std::int64_t>(operation, CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE)};
}

}  // namespace

extern "C" {

// A handle has no state, and one of cuBLAS may stand for it.
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  static char identity = 0;
  return cublas_call(
      [&](Device&) { given(handle) = reinterpret_cast<cublasLtHandle_t>(&identity); });
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

// There is one algorithm, which needs no workspace.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/, int room, cublasLtMatmulHeuristicResult_t results[],
    int* count) {
  return cublas_call([&](Device&) {
    require(room > 0);
    given(results) = {};
    given(count) = 1;
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* /*workspace*/,
                              size_t /*workspace_bytes*/, cudaStream_t stream) {
  return cublas_call([&](Device& device) {
    const int pointer_mode = attribute(operation, CUBLASLT_MATMUL_DESC_POINTER_MODE);
    if (pointer_mode > CUBLASLT_POINTER_MODE_DEVICE) refuse("pointer mode", pointer_mode);
    const bool on_device = pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
    const auto factor_type = attribute<cudaDataType>(operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE);
    Matmul matmul{.a = matrix_of(a, a_layout, attribute(operation, CUBLASLT_MATMUL_DESC_TRANSA)),
                  .b = matrix_of(b, b_layout, attribute(operation, CUBLASLT_MATMUL_DESC_TRANSB)),
                  .c = matrix_of(c, c_layout == nullptr ? d_layout : c_layout,
                                 attribute(operation, CUBLASLT_MATMUL_DESC_TRANSC)),
                  .d = matrix_of(d, d_layout),
                  .alpha = Factor::at(alpha, factor_type, on_device),
                  .beta = Factor::at(beta, factor_type, on_device),
                  .batches = attribute(d_layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT),
                  .largest = attribute<float*>(operation, CUBLASLT_MATMUL_DESC_AMAX_D_POINTER)};
    read_scale(operation, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, CUBLASLT_MATMUL_DESC_A_SCALE_MODE,
               matmul.a_scale, &matmul.a_scales);
    read_scale(operation, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, CUBLASLT_MATMUL_DESC_B_SCALE_MODE,
               matmul.b_scale, &matmul.b_scales);
    read_scale(operation, CUBLASLT_MATMUL_DESC_C_SCALE_POINTER, CUBLASLT_MATMUL_DESC_C_SCALE_MODE,
               matmul.c_scale, nullptr);
    read_scale(operation, CUBLASLT_MATMUL_DESC_D_SCALE_POINTER, CUBLASLT_MATMUL_DESC_D_SCALE_MODE,
               matmul.d_scale, nullptr);
    if (attribute<void*>(operation, CUBLASLT_MATMUL_DESC_D_OUT_SCALE_POINTER) != nullptr)
      throw sim::Unsupported("cublasLtMatmul that computes D's scales is not modelled");
    read_epilogue(operation, matmul);
    sim::enqueue_matmul(device, stream, "cublasLtMatmul", matmul);
  });
}

}  // extern "C"
