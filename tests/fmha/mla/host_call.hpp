#pragma once

#include <gtest/gtest.h>

#include <map>
#include <random>

#include "host_cache.hpp"

namespace fmha::mla::host {

struct HostPool {
  HostCache::Spec spec{};
  int width = 0;               // Of each list, or of each sequence's row of pages.
  std::vector<int> entries{};  // For each query; for each sequence if the call is dense.
  std::vector<int> lengths{};  // Likewise, or none.
};

struct Results {
  std::vector<float> out;  // As (batch, seq, heads, 512).
  std::vector<float> lse;
  std::vector<float> max_logits;
  std::uint32_t faults = 0;
};

/// A call with random queries and keys. Only the slots that some query sees hold numbers.
struct HostCall {
  unsigned seed = 1;
  int batch = 1;
  int seq = 1;
  int heads = 16;
  std::vector<HostPool> pools{};  // The first's spec gives the type and the dim.
  bool is_dense = false;
  bool has_heads_first = false;
  bool out_is_fp32 = false;
  float q_size = 1;    // The standard deviation.
  float key_mean = 0;  // Shows a sum that is truncated.
  float key_size = 1;  // Multiplies every key.
  Mask mask = Mask::none;
  std::optional<float> scale{};
  std::vector<float> sinks{};
  Convention convention = Convention::fmha;
  int nan_slot = -1;  // Of the first pool: one that is left unwritten though a query sees it.

  [[nodiscard]] Results run() const;
  /// Compares every row's output, LSE and largest logit, and the faults, with fp64.
  [[nodiscard]] testing::AssertionResult matches() const;
};

}  // namespace fmha::mla::host
