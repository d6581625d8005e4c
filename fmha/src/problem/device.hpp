#pragma once

#include <optional>
#include <span>

#include <fmha/fmha.hpp>

namespace fmha::detail {

struct DeviceInfo {
  int ordinal = 0;
  int capability = 0;  // 10 * major + minor
  int sms = 0;

  [[nodiscard]] bool is_hopper() const { return capability / 10 == 9; }
};

struct NamedPointer {
  const char* name;
  const void* pointer;  // Null ones are skipped.
};

/// Finds the device whose memory these point to, or the current one if none is device memory. A
/// pointer that the device cannot reach is refused, since following it would end the CUDA context.
Status find_device(std::span<const NamedPointer> pointers, DeviceInfo& device);

Status check_capability(int capability);

/// Makes a context of a device current for a while. The thread is left as it was: cudaSetDevice
/// could not do that, since switching back to a device creates a context there.
class ContextScope {
 public:
  ContextScope() = default;
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

  Status enter(const DeviceInfo& device);

 private:
  std::optional<int> entered_;  // The driver's handle of the device, if a context was pushed.
};

}  // namespace fmha::detail
