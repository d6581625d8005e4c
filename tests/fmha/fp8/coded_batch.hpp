#pragma once

#include <fmha/fp8.hpp>

#include "fmha/device_batch.hpp"

namespace fmha::host {

/// Sequences of codes, with a descale for each sequence and KV head.
struct CodedBatch {
  /// Rounds the values of a batch to codes. The descales start as 1.
  CodedBatch(Batch batch, Type q_type, Type cache_type);

  /// What the codes stand for.
  [[nodiscard]] Batch real() const;

  /// Calls fp8::forward(), or forces a kernel. The result is empty if that cannot run the call.
  [[nodiscard]] std::vector<Results<float>> solve(const Layout& layout,
                                                  const detail::KernelRow* kernel = nullptr,
                                                  const BatchMasks& masks = {}) const;

  Batch codes;
  // Each as (sequences, 1, KV heads, 1). It may broadcast, or have no values.
  MaskValues q_descales;
  MaskValues k_descales;
  MaskValues v_descales;
};

/// The rows of the FP8 table that the current device runs, but for those with block scales.
std::vector<const detail::KernelRow*> fp8_kernels_of_this_device();

/// A type of q that a kernel takes. Those that decode take any, and get `for_decoding`.
Type query_type_for(const detail::KernelRow& kernel, Type half, Type for_decoding);

}  // namespace fmha::host
