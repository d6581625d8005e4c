#include "sim/instructions/instruction_set.hpp"

// Ordinary accesses take effect in program order here, and each kernel runs to its end before the
// next begins. So a fence, or a wait for the previous kernel, only concerns the observers.
namespace sim {
namespace {

void decode_memory_fence(Decoder& decoder) {
  const bool is_wide = decoder.take_ordering().is_wider_than_cta || decoder.take("gl");
  decoder.take_any({"sc", "mbarrier_init"});
  decoder.take_prefixed("sync_restrict::");
  decoder.emit([is_wide](Warp& warp, const Op& op) {
    warp.has_fenced = true;
    if (is_wide) warp.announce(op, Sync::Kind::cluster_fence);
  });
}

void decode_proxy_fence(Decoder& decoder) {
  decoder.take_ordering();
  decoder.take_prefixed("sync_restrict::");
  // One for global memory alone does nothing for the shared memory that the checks follow.
  if (decoder.take_space() != Space::global) emit_announcement(decoder, Sync::Kind::proxy_fence);
}

void decode_tensor_map_fence(Decoder& decoder) {
  decoder.take_ordering();
  if (!decoder.has_operand()) return;  // The releasing half.
  const AddressOperand map = decoder.address(Space::generic);
  decoder.next_immediate();
  decoder.emit([map](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      warp.announce(op, Sync::Kind::tensor_map_fence, map.value(warp, op, lane));
  });
}

template <Sync::Kind kKind>
void decode_announced(Decoder& decoder) {
  emit_announcement(decoder, kKind);
}

}  // namespace

InstructionGroup fence_instructions() {
  using enum Sync::Kind;
  return {
      {"fence", decode_memory_fence},
      {"membar", decode_memory_fence},
      {"fence.proxy.alias", ignore_operands},
      {"fence.proxy.async", decode_proxy_fence},
      {"fence.proxy.async::generic", decode_proxy_fence},
      {"fence.proxy.tensormap::generic", decode_tensor_map_fence},
      {"tcgen05.fence::before_thread_sync", decode_announced<fence_before_thread_sync>},
      {"tcgen05.fence::after_thread_sync", decode_announced<fence_after_thread_sync>},
      {"griddepcontrol.wait", decode_announced<grid_wait>},
      {"griddepcontrol.launch_dependents", ignore_operands},
  };
}

}  // namespace sim
