#include "cublas_gemm.hpp"

#include <cublasLt.h>

#include <memory>

#include "support/device_buffer.hpp"

namespace bench {
namespace {

constexpr std::size_t kWorkspaceBytes = 32 << 20;

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    throw std::runtime_error(std::string("cuBLAS: ") + cublasLtGetStatusString(status));
}

// cuBLAS is column-major, so it computes the transpose of D, with A and B exchanged.
class Plan {
 public:
  Plan(const gemm::Problem& problem, gemm::Format format) : problem_(problem) {
    cublasLtHandle_t handle = nullptr;
    check(cublasLtCreate(&handle));
    handle_.reset(handle);
    check(cublasLtMatmulDescInit(&product_, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    set(CUBLASLT_MATMUL_DESC_TRANSA, CUBLAS_OP_T);
    if (format == gemm::Format::nvfp4) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_VEC16_UE4M3);
      set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, problem.b_scales);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, problem.a_scales);
    }
    const auto [m, n, k] = problem.size;
    const cudaDataType type = format == gemm::Format::nvfp4 ? CUDA_R_4F_E2M1 : CUDA_R_16BF;
    check(cublasLtMatrixLayoutInit(&a_, type, k, m, k));
    check(cublasLtMatrixLayoutInit(&b_, type, k, n, k));
    check(cublasLtMatrixLayoutInit(&d_, CUDA_R_16BF, n, m, n));

    cublasLtMatmulPreferenceOpaque_t preference{};
    check(cublasLtMatmulPreferenceInit(&preference));
    check(cublasLtMatmulPreferenceSetAttribute(&preference,
                                               CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &kWorkspaceBytes, sizeof kWorkspaceBytes));
    int found = 0;
    check(cublasLtMatmulAlgoGetHeuristic(handle, &product_, &b_, &a_, &d_, &d_, &preference, 1,
                                         &best_, &found));
    if (found == 0) throw std::runtime_error("cuBLAS has no kernel for this problem");
  }

  void launch() {
    constexpr float kAlpha = 1, kBeta = 0;
    check(cublasLtMatmul(handle_.get(), &product_, &kAlpha, problem_.b, &b_, problem_.a, &a_,
                         &kBeta, problem_.d, &d_, problem_.d, &d_, &best_.algo, workspace_.data(),
                         kWorkspaceBytes, nullptr));
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, T value) {
    check(cublasLtMatmulDescSetAttribute(&product_, attribute, static_cast<const void*>(&value),
                                         sizeof(T)));
  }

  gemm::Problem problem_;
  support::DeviceBuffer<char> workspace_{kWorkspaceBytes};
  std::unique_ptr<cublasLtContext, decltype(&cublasLtDestroy)> handle_{nullptr, cublasLtDestroy};
  cublasLtMatmulDescOpaque_t product_{};
  cublasLtMatrixLayoutOpaque_t a_{}, b_{}, d_{};
  cublasLtMatmulHeuristicResult_t best_{};
};

}  // namespace

std::function<void()> cublas_gemm(const gemm::Problem& problem, gemm::Format format) {
  return [plan = std::make_shared<Plan>(problem, format)] { plan->launch(); };
}

}  // namespace bench
