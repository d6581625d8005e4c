#pragma once

#include <vector>

#include "sim/decode/decoder.hpp"

// Decoding helpers for the tcgen05 instructions.
namespace sim {

inline void require_blackwell(Decoder& decoder) {
  decoder.require(decoder.arch() >= 100, "tcgen05 needs --arch sm_100a, sm_103a or sm_110a");
}

inline int take_tcgen05_group(Decoder& decoder) {
  require_blackwell(decoder);
  const int group = decoder.take_cta_group();
  decoder.require(group != 0, "it needs a .cta_group");
  return group;
}

inline void take_tcgen05_sync(Decoder& decoder) {
  require_blackwell(decoder);
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
}

/// The warp's CTA, or its pair with the even rank first.
inline std::vector<Cta*> ctas_of_group(Warp& warp, int cta_group) {
  if (cta_group == 1) return {&warp.cta()};
  if (warp.cluster().ctas().size() % 2 != 0)
    throw Fault("illegal-operand", "cta_group::2 needs a cluster with an even number of CTAs");
  const int leader = warp.cta().rank() & ~1;
  return {&warp.cluster().cta(leader), &warp.cluster().cta(leader + 1)};
}

}  // namespace sim
