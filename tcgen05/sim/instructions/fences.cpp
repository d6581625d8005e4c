#include "sim/instructions/instruction_set.hpp"

// Ordinary accesses take effect in program order here, and each kernel runs to its end before the
// next begins. So a fence, or a wait for the previous kernel, only concerns the observers.
namespace sim {
namespace {

void decode_memory_fence(Decoder& decoder) {
  const MemoryOrder order =
      decoder.take_ordering({.is_strong = true, .acquires = true, .releases = true});
  const Sync::Kind kind =
      decoder.take("mbarrier_init") ? Sync::Kind::mbarrier_init_fence : Sync::Kind::fence;
  decoder.take_prefixed("sync_restrict::");
  decoder.emit([=](Warp& warp, const Op& op) { warp.announce(op, kind, 0, order); });
}

void decode_proxy_fence(Decoder& decoder) {
  decoder.take_ordering();
  const Space space =
      decoder.take_prefixed("sync_restrict::") ? Space::shared : decoder.take_space();
  if (space != Space::global) emit_announcement(decoder, Sync::Kind::shared_proxy_fence);
  if (space == Space::global || space == Space::generic)
    emit_announcement(decoder, Sync::Kind::global_proxy_fence);
}

void decode_tensor_map_fence(Decoder& decoder) {
  const MemoryOrder order = decoder.take_ordering(MemoryOrder::release(Scope::gpu));
  if (!decoder.has_operand()) {
    decoder.emit([order](Warp& warp, const Op& op) {
      warp.announce(op, Sync::Kind::tensor_map_release, 0, order);
    });
    return;
  }
  const AddressOperand map = decoder.address(Space::generic);
  decoder.next_immediate();
  decoder.emit([=](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes())
      warp.announce(op, Sync::Kind::tensor_map_acquire, map.value(warp, op, lane), order);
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
      {"griddepcontrol.launch_dependents", decode_announced<launch_dependents>},
  };
}

}  // namespace sim
