#pragma once

#include "problem/device.hpp"

namespace fmha::detail {

/// Enqueues a validated merge() whose output is not empty.
Status launch_merge(std::span<const Part> parts, const Output& out, float* lse,
                    const DeviceInfo& device, CUstream_st* stream);

}  // namespace fmha::detail
