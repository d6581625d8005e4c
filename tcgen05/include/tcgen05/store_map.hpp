/// @file
/// A tensor map that is known to be safe for stores. Plain C++20.
#pragma once

#include <cuda.h>

#include <tcgen05/tensor_map.hpp>

namespace tcgen05 {

/// The map of a tensor whose rows no TMA store can overrun: see TensorAxis::extent. Pass it to a
/// kernel as a `CUtensorMap` would be passed.
class StoreMap {
 public:
  /// The map itself, which serves loads too.
  [[nodiscard]] TCGEN05_HOST_DEVICE const CUtensorMap& map() const { return map_; }

 private:
  friend Status encode(const TensorMapSpec& spec, StoreMap& map);

  CUtensorMap map_;
};

/// encode() that also refuses rows which are no multiple of 16 bytes long.
Status encode(const TensorMapSpec& spec, StoreMap& map);

}  // namespace tcgen05
