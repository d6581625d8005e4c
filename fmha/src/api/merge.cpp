#include "portable/merge.hpp"

#include "api/validate.hpp"
#include "problem/problem.hpp"

namespace fmha {

Status merge(std::span<const Part> parts, const Output& out, float* lse, CUstream_st* stream) {
  if (Status status = detail::validate(parts, out, lse);
      !status.ok() || detail::is_empty(out.shape))
    return status;
  detail::NamedPointer pointers[2 * detail::kMaxMergedParts + 2] = {{"out.data", out.data},
                                                                    {"lse", lse}};
  for (std::size_t i = 0; i < parts.size(); ++i) {
    pointers[2 * i + 2] = {"a part's out.data", parts[i].out.data};
    pointers[2 * i + 3] = {"a part's lse", parts[i].lse};
  }
  detail::DeviceInfo device;
  detail::ContextScope scope;
  if (Status status = detail::find_device(pointers, device); !status.ok()) return status;
  if (Status status = scope.enter(device); !status.ok()) return status;
  return detail::launch_merge(parts, out, lse, device, stream);
}

}  // namespace fmha
