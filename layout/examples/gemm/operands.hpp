#pragma once

#include <memory>
#include <vector>

#include "gemm.hpp"

namespace gemm {

// Random inputs on the device, and the check of a result against them in double precision.
class Operands {
 public:
  Operands(Extents size, Format format, Epilogue epilogue = Epilogue::none);

  [[nodiscard]] const Problem& problem() const { return problem_; }

  struct Verdict {
    std::int64_t checked = 0;  // Every element, or of a large problem an even sample.
    std::int64_t wrong = 0;
  };

  // Waits for the device, and throws if a launch has failed.
  [[nodiscard]] Verdict verify() const;

 private:
  void* allocate(std::size_t bytes);
  template <class T>
  const void* upload(const std::vector<T>& values);

  std::vector<std::unique_ptr<void, cudaError_t (*)(void*)>> allocations_;
  std::vector<float> a_, b_;  // With their scales applied.
  std::vector<float> bias_;
  Problem problem_{};
};

}  // namespace gemm
