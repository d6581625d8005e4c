#include "load/tensor_maps.hpp"

#include <tcgen05/tensor_map.hpp>

namespace fmha::detail {

Status encode_kv_map(const layout::SmemLayout& tile, const Input& tensor, int keys,
                     CUtensorMap_st& map) {
  const auto& [data, type, shape, strides] = tensor;
  return tcgen05::encode(layout::tensor_map(tile, data,
                                            {{shape.dim, 1},
                                             {shape.seq, strides.seq, keys},
                                             {shape.heads, strides.heads},
                                             {shape.batch, strides.batch}}),
                         map);
}

tcgen05::TensorMapSpec query_map(const layout::SmemLayout& tile, const Input& tensor,
                                 QueryBox box) {
  const auto& [data, type, shape, strides] = tensor;
  const int size = tile.type == Type::u8 ? bits_of(type) / 8 : 1;
  return layout::tensor_map(tile, data,
                            {{shape.dim * size, 1},
                             {shape.heads, strides.heads * size, box.heads},
                             {shape.seq, strides.seq * size, box.tokens},
                             {shape.batch, strides.batch * size}});
}

}  // namespace fmha::detail
