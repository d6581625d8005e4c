#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <vector>

#include "api/kernel_table.hpp"
#include "device_problem.hpp"

namespace fmha::host {

/// Each is one sequence. They share their type, heads, dims, sinks and options.
using Batch = std::vector<Problem>;

struct Lengths {
  int queries;
  int keys;
};

struct Heads {
  int heads = 2;
  int kv_heads = 1;
  int dim = 64;
  int value_dim = dim;
  Type type = Type::bf16;
};

Batch random_batch(const std::vector<Lengths>& lengths, const Heads& heads = {},
                   const Arguments& options = {}, unsigned seed = 0);

enum class Keys : std::uint8_t { whole, padded, packed, paged };

/// How a batch lies in device memory.
struct Layout {
  Keys keys = Keys::paged;
  bool packs_queries = true;
  int page_tokens = 16;
  bool heads_first = false;
  int rows_before = 0;  // Of packed queries, in no sequence.
  int rows_after = 0;
  bool out_is_fp32 = false;
  /// What q, k and v hold wherever no query should look.
  float filler = NAN;
  /// Which of q, k, v and out is spread over more than 2^32 elements, if any.
  int far_tensor = -1;
  /// With NaN. If not, a check for uninitialised memory can see whether it is read too soon.
  bool fills_workspace = true;
};

inline constexpr Layout kDense{.keys = Keys::whole, .packs_queries = false};

/// The arrays of fmha::Masks for a whole batch, with the axes that it has on the device.
struct BatchMasks {
  MaskValues key_ranges{};
  MaskValues bias{};
  MaskValues block_states{};
  MaskValues tree{};
  MaskValues alibi_slopes{};
  int block_queries = 128;
  int block_keys = 128;
};

/// The batch, seq and heads of q on the device, with the most keys of a sequence as the dim.
Shape scores_shape(const Batch& batch, const Layout& layout);

/// Gives each sequence the key ranges and the one bias that stand for all the arrays, by their
/// definitions. The reference needs no more.
Batch under_masks(Batch batch, const Layout& layout, const BatchMasks& masks);

/// The rows of the kernel table that the current device runs.
std::vector<const detail::KernelRow*> kernels_of_this_device();
/// It has only the capability.
detail::DeviceInfo this_device();

inline std::string name_of_kernel(const testing::TestParamInfo<const detail::KernelRow*>& info) {
  return info.param == nullptr ? "Dispatched" : info.param->name;
}

/// A batch on the current device. Its outputs and its workspace start as NaN.
class DeviceBatch {
 public:
  DeviceBatch(Batch batch, const Layout& layout, BatchMasks masks = {});

  /// Calls forward(), or forces a kernel.
  Status start(const detail::KernelRow* kernel = nullptr);
  /// Calls start(), and returns results().
  std::vector<Results<float>> solve(const detail::KernelRow* kernel = nullptr);
  /// One for each sequence. Throws if a row of no sequence is not 0, or a gap has been written.
  [[nodiscard]] std::vector<Results<float>> results() const;
  [[nodiscard]] std::uint32_t faults() const;

  /// Puts another batch into the same memory. It must need the same shapes.
  void refill(Batch batch);
  /// Overwrites an entry of one of `arguments.sequences`' arrays.
  static void poke(const std::int32_t* array, std::int64_t index, std::int32_t value);

  Arguments arguments;

 private:
  struct Image;
  using Memory = std::unique_ptr<void, cudaError_t (*)(void*)>;

  void* memory(std::size_t bytes);
  void give_workspace(std::size_t bytes);
  template <class T>
  T* upload(const std::vector<T>& values);
  Output upload(const Image& image, bool is_far);
  void place_queries();
  void place_keys();
  void place_masks();
  [[nodiscard]] Image blank(const Shape& shape, Type type, float filler) const;
  [[nodiscard]] Image blank_out() const;

  Batch batch_;
  Layout layout_;
  BatchMasks masks_;
  std::vector<std::int32_t> query_offsets_;
  std::vector<Memory> memory_;
  std::size_t memory_used_ = 0;
};

testing::AssertionResult is_accurate(const Batch& batch,
                                     const std::vector<Results<float>>& results);
testing::AssertionResult is_solved(const Batch& batch, const Layout& layout = {});

/// An array whose values are `value(batch, token, head, column)`.
MaskValues mask_of(Type type, const Shape& shape, const auto& value) {
  MaskValues array{.type = type, .shape = shape};
  for (std::int64_t row = 0; row < shape.batch * shape.seq * shape.heads; ++row) {
    for (int column = 0; column < shape.dim; ++column) {
      array.values.push_back(
          static_cast<double>(value(static_cast<int>(row / shape.heads / shape.seq),
                                    static_cast<int>(row / shape.heads % shape.seq),
                                    static_cast<int>(row % shape.heads), column)));
    }
  }
  return array;
}

inline bool operator==(const Results<float>& a, const Results<float>& b) {
  return a.out == b.out && a.lse == b.lse;
}

}  // namespace fmha::host
