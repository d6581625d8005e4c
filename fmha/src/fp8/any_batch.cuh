#pragma once

#include "epilogue/split_kv_epilogue.cuh"
#include "fp8/types.cuh"
#include "kernel/kernel.cuh"
#include "load/paged_kv.cuh"
#include "schedule/varlen_scheduler.cuh"

namespace fmha::detail::fp8 {

/// The KvSource for FP8. One kernel serves several types, so it also tells the device which they
/// are.
template <class Config>
struct PagedBytes : PagedKv<AsLoaded<Config>> {
  Status prepare(const Call& call) {
    query_type = call.arguments.q.type;
    cache_type = call.arguments.k.type;
    return PagedKv<AsLoaded<Config>>::prepare(call);
  }

  /// Calls `use.template operator()<kType>()` with the cache's type.
  TCGEN05_DEVICE void with_cache_type(const auto& use) const {
    if (cache_type == Type::e4m3) {
      use.template operator()<Type::e4m3>();
    } else {
      use.template operator()<Type::e5m2>();
    }
  }

  Type query_type;
  Type cache_type;
};

/// A kernel for any batch: packed, paged, masked or split.
template <class Config, template <class> class ConverterOf = NoConverter>
using AnyBatch = Kernel<Config, VarlenScheduler, PagedBytes, SplitKvEpilogue, ConverterOf>;

}  // namespace fmha::detail::fp8
