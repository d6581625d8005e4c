#pragma once

#include <fmha/fmha.hpp>
#include <layout/smem.hpp>

namespace fmha::detail {

/// The map that loads some tokens of one head into `tile`, by coordinates (dim, seq, head, batch).
Status encode_map(const layout::SmemLayout& tile, const Input& tensor, int tokens,
                  CUtensorMap_st& map);

/// The same for several heads of each token, by coordinates (dim, head, seq, batch).
Status encode_packed_map(const layout::SmemLayout& tile, const Input& tensor, int heads, int tokens,
                         CUtensorMap_st& map);

inline Status first_failure(std::initializer_list<Status> statuses) {
  for (const Status& status : statuses) {
    if (!status.ok()) return status;
  }
  return {};
}

}  // namespace fmha::detail
