#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "sim/decode/decoder.hpp"

namespace sim {

using InstructionGroup = std::vector<InstructionEntry>;

// One group to each file of this folder.
InstructionGroup integer_instructions();
InstructionGroup bit_instructions();
InstructionGroup float_instructions();
InstructionGroup comparison_instructions();
InstructionGroup conversion_instructions();
InstructionGroup move_instructions();
InstructionGroup load_store_instructions();
InstructionGroup matrix_transfer_instructions();
InstructionGroup atomic_instructions();
InstructionGroup control_instructions();
InstructionGroup call_instructions();
InstructionGroup warp_instructions();
InstructionGroup barrier_instructions();
InstructionGroup fence_instructions();
InstructionGroup register_budget_instructions();
InstructionGroup mbarrier_instructions();
InstructionGroup async_copy_instructions();
InstructionGroup bulk_copy_instructions();
InstructionGroup tensor_map_instructions();
InstructionGroup remote_store_instructions();
InstructionGroup cluster_launch_instructions();
InstructionGroup warp_mma_instructions();
InstructionGroup wmma_instructions();
InstructionGroup wgmma_instructions();
InstructionGroup tmem_allocation_instructions();
InstructionGroup tmem_transfer_instructions();
InstructionGroup tmem_copy_instructions();
InstructionGroup tensor_core_instructions();

/// The entry with the longest opcode that begins a mnemonic. Integer and floating-point
/// arithmetic share opcodes, so the mnemonic's type picks between them. Throws Unsupported.
InstructionEntry find_instruction(std::string_view mnemonic);

/// Emits an op that only concerns the observers.
void emit_announcement(Decoder& decoder, Sync::Kind kind);

/// For an instruction that only affects speed, and so needs no op.
void ignore_operands(Decoder& decoder);

}  // namespace sim
