/// @file
/// Launches a kernel with the attributes that `<<<...>>>` cannot give.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <type_traits>

#include <tcgen05/status.hpp>

namespace tcgen05 {

/// The shape and the attributes of a launch.
struct LaunchConfig {
  dim3 grid = 1;                 ///< In CTAs, also when there are clusters.
  dim3 block = 1;                ///< In threads.
  std::size_t shared_bytes = 0;  ///< Dynamic shared memory, up to 227 KiB.
  dim3 cluster = 1;              ///< In CTAs. Leave it out if the kernel has `__cluster_dims__`.
  /// Programmatic dependent launch: the kernel may start before the stream's previous one has
  /// ended, so it must call griddep_wait() before it touches what that kernel does.
  bool dependent = false;
  cudaStream_t stream = nullptr;  ///< Where it is queued.
  /// The most `shared_bytes` of any launch of this kernel, if they differ. All threads share a
  /// kernel's limit, so one must not lower it while another launches.
  std::size_t most_shared_bytes = 0;
};

namespace detail {
Status launch(const void* kernel, const LaunchConfig& config, const void* const* arguments);
}  // namespace detail

/// Queues a kernel, after raising its limits on dynamic shared memory and on the cluster from the
/// default 48 KiB and 8 CTAs. An error is returned here, and not left for `cudaGetLastError`.
template <class... Parameters>
Status launch(void (*kernel)(Parameters...), const LaunchConfig& config,
              const std::type_identity_t<Parameters>&... arguments) {
  const void* const addresses[] = {static_cast<const void*>(&arguments)..., nullptr};
  return detail::launch(reinterpret_cast<const void*>(kernel), config, addresses);
}

}  // namespace tcgen05
