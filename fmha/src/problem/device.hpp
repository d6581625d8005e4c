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

/// The device that holds what these point to; the current one if none says. A pointer that it
/// cannot reach would end the whole CUDA context, and is refused.
Status find_device(std::span<const NamedPointer> pointers, DeviceInfo& device);

Status check_capability(int capability);

/// Makes a device the current one for a while.
class DeviceScope {
 public:
  DeviceScope() = default;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

  Status enter(const DeviceInfo& device);

 private:
  std::optional<int> previous_;
};

}  // namespace fmha::detail
