#pragma once

#include <fmha/fmha.hpp>
#include <layout/smem.hpp>

namespace fmha::detail {

/// The map that loads `tile` from a tensor, by coordinates (dim, seq, head, batch).
Status encode_map(const layout::SmemLayout& tile, const Input& tensor, CUtensorMap_st& map);

}  // namespace fmha::detail
