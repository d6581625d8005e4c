#include "api/append.hpp"

#include "api/validate.hpp"
#include "portable/append.hpp"

namespace fmha {

Status append(const Append& arguments, CUstream_st* stream) {
  if (Status status = detail::validate(arguments); !status.ok()) return status;
  return detail::on_device_of(arguments, {}, [&](const detail::DeviceInfo& device) {
    return detail::launch_append(arguments, device, stream);
  });
}

}  // namespace fmha
