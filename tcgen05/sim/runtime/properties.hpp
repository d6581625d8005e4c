#pragma once

#include <cuda_runtime_api.h>

#include "sim/session/options.hpp"

namespace sim {

/// What the simulated GPU says about itself.
cudaDeviceProp properties_of(const Options& options);
/// Throws Unsupported for an attribute that is not modelled.
std::size_t attribute_of(const cudaDeviceProp& gpu, cudaDeviceAttr attribute);

}  // namespace sim
