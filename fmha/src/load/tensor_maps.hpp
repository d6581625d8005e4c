#pragma once

#include <fmha/fmha.hpp>
#include <layout/smem.hpp>

#include "problem/tiling.hpp"

namespace fmha::detail {

/// For K or V: moves `keys` tokens of one head, by the coordinates (dim, seq, head, batch).
Status encode_kv_map(const layout::SmemLayout& tile, const Input& tensor, int keys,
                     CUtensorMap_st& map);

/// For Q or the output: moves a box, heads fastest, by the coordinates (dim, head, seq, batch).
/// A tile of u8 takes a tensor of any type, as bytes.
tcgen05::TensorMapSpec query_map(const layout::SmemLayout& tile, const Input& tensor, QueryBox box);

}  // namespace fmha::detail
