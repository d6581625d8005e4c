#pragma once

#include <layout/smem_tile.cuh>

#include "common/schedule.hpp"
#include "common/tensor_maps.hpp"

namespace fmha::detail {

/// The policy that finds a block of K or V: here, in dense tensors. It is a kernel parameter.
class DenseKvLoader {
 public:
  Status prepare(const Arguments& arguments, const layout::SmemLayout& k_tile,
                 const layout::SmemLayout& v_tile) {
    if (Status status = encode_map(k_tile, arguments.k, k_); !status.ok()) return status;
    return encode_map(v_tile, arguments.v, v_);
  }

  TCGEN05_DEVICE void load_k(auto& tile, const Work& work, int first_key,
                             tcgen05::Mbarrier& loaded) const {
    load(tile, k_, loaded, tcgen05::Coordinates{0, first_key, work.kv_head, work.batch});
  }

  TCGEN05_DEVICE void load_v(auto& tile, const Work& work, int first_key,
                             tcgen05::Mbarrier& loaded) const {
    load(tile, v_, loaded,
         tcgen05::Coordinates{work.first_value, first_key, work.kv_head, work.batch});
  }

  /// Runs after load_v(), before the tile may be used. Rows beyond the last key must be finite,
  /// since their weight of 0 would not cancel a NaN. TMA fills them with zeros for a dense tensor.
  TCGEN05_DEVICE void clear_v_tail(auto& /*tile*/, const Work& /*work*/, int /*first_key*/) const {}

 private:
  CUtensorMap k_;
  CUtensorMap v_;
};

}  // namespace fmha::detail
