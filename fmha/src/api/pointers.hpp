#pragma once

#include <algorithm>
#include <array>

#include "problem/device.hpp"
#include "problem/problem.hpp"

namespace fmha::detail {

/// An empty tensor's pointer is never followed, so it may be anything.
inline const void* data_of(const Input& tensor) {
  return is_empty(tensor.shape) ? nullptr : tensor.data;
}

/// find_device() for all the pointers in `arguments`, and for a family's `others`.
template <std::size_t kOthers>
Status find_device_of(const Arguments& arguments, const NamedPointer (&others)[kOthers],
                      DeviceInfo& device) {
  const Sequences& sequences = arguments.sequences;
  const Masks& masks = arguments.masks;
  const NamedPointer own[] = {{"q.data", data_of(arguments.q)},
                              {"k.data", data_of(arguments.k)},
                              {"v.data", data_of(arguments.v)},
                              {"out.data", data_of(arguments.out)},
                              {"lse", data_of(arguments.q) == nullptr ? nullptr : arguments.lse},
                              {"sinks", arguments.sinks},
                              {"sequences.query_offsets", sequences.query_offsets},
                              {"sequences.key_offsets", sequences.key_offsets},
                              {"sequences.key_lengths", sequences.key_lengths},
                              {"sequences.pages.data", sequences.pages.data},
                              {"sequences.faults", sequences.faults},
                              {"masks.key_ranges.data", masks.key_ranges.data},
                              {"masks.bias.data", masks.bias.data},
                              {"masks.blocks.states.data", masks.blocks.states.data},
                              {"masks.tree.data", masks.tree.data},
                              {"masks.alibi_slopes.data", masks.alibi_slopes.data},
                              {"workspace.data", arguments.workspace.data}};
  std::array<NamedPointer, std::size(own) + kOthers> all{};
  std::ranges::copy(others, std::ranges::copy(own, all.begin()).out);
  return find_device(all, device);
}

}  // namespace fmha::detail
