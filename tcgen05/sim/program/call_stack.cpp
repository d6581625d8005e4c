#include "sim/program/call_stack.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace sim {

std::uint32_t lay_out_stack(const CallGraph& calls, Frame& entry, std::uint64_t recursion_bytes) {
  // Sizes the frames from the leaves up. Any left over are recursive, or call a recursive function.
  CallGraph callers;
  std::map<Frame*, std::size_t> unsettled_callees;
  std::vector<Frame*> settled;
  for (const auto& [frame, callees] : calls) {
    for (Frame* callee : callees) callers[callee].insert(frame);
    unsettled_callees[frame] = callees.size();
    if (callees.empty()) settled.push_back(frame);
  }
  std::map<Frame*, std::uint64_t> above;  // The most stack that a frame's callees take.
  while (!settled.empty()) {
    Frame* frame = settled.back();
    settled.pop_back();
    for (Frame* caller : callers[frame]) {
      above[caller] = std::max(above[caller], frame->alignment + frame->bytes + above[frame]);
      if (--unsettled_callees[caller] == 0) settled.push_back(caller);
    }
  }

  std::uint64_t bytes = entry.bytes + above[&entry];
  if (unsettled_callees[&entry] > 0) {
    for (const auto& [frame, remaining] : unsettled_callees) {
      if (remaining == 0 || frame == &entry) continue;
      for (const Arg& arg : frame->registers) frame->saved_bytes += arg.slots == 4 ? 16 : 8;
      bytes += frame->saved_bytes + frame->alignment + frame->bytes + above[frame];
    }
    return static_cast<std::uint32_t>(std::min(bytes + recursion_bytes, kMaxLocalBytes));
  }
  if (bytes > kMaxLocalBytes) {
    throw Unsupported(fmt::format("the kernel and its calls need {} bytes of local memory, of {}",
                                  bytes, kMaxLocalBytes));
  }
  return static_cast<std::uint32_t>(bytes);
}

}  // namespace sim
