#pragma once

#include <fmha/fp8.hpp>

#include "problem/device.hpp"

namespace fmha::detail {

/// Calls `launch(device)` in the context of the device that holds a valid call's arrays.
Status on_device_of(const Append& arguments, const fp8::Descales& descales, const auto& launch) {
  if (arguments.k.shape.batch == 0) return {};
  const NamedPointer pointers[] = {{"k.data", arguments.k.data},
                                   {"v.data", arguments.v.data},
                                   {"k_cache.data", arguments.k_cache.data},
                                   {"v_cache.data", arguments.v_cache.data},
                                   {"key_lengths", arguments.key_lengths},
                                   {"new_key_lengths", arguments.new_key_lengths},
                                   {"pages.data", arguments.pages.data},
                                   {"rotary.cos.data", arguments.rotary.cos.data},
                                   {"rotary.sin.data", arguments.rotary.sin.data},
                                   {"q.data", arguments.q.data},
                                   {"rotated_q.data", arguments.rotated_q.data},
                                   {"descales.k.data", descales.k.data},
                                   {"descales.v.data", descales.v.data}};
  DeviceInfo device;
  if (Status status = find_device(pointers, device); !status.ok()) return status;
  ContextScope scope;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return launch(device);
}

}  // namespace fmha::detail
