#include "sim/instructions/instruction_set.hpp"

#include <map>

namespace sim {
namespace {

using Table = std::map<std::string_view, InstructionEntry::second_type>;

Table table_of(std::initializer_list<InstructionGroup> groups) {
  Table table;
  for (const InstructionGroup& group : groups) table.insert(group.begin(), group.end());
  return table;
}

}  // namespace

InstructionEntry find_instruction(std::string_view mnemonic) {
  static const Table for_floats = table_of({float_instructions()});
  static const Table general = table_of({integer_instructions(),
                                         bit_instructions(),
                                         comparison_instructions(),
                                         conversion_instructions(),
                                         move_instructions(),
                                         load_store_instructions(),
                                         matrix_transfer_instructions(),
                                         atomic_instructions(),
                                         control_instructions(),
                                         call_instructions(),
                                         warp_instructions(),
                                         barrier_instructions(),
                                         fence_instructions(),
                                         register_budget_instructions(),
                                         mbarrier_instructions(),
                                         async_copy_instructions(),
                                         bulk_copy_instructions(),
                                         cluster_launch_instructions(),
                                         warp_mma_instructions(),
                                         wmma_instructions(),
                                         wgmma_instructions(),
                                         tmem_allocation_instructions(),
                                         tmem_transfer_instructions(),
                                         tmem_copy_instructions(),
                                         tensor_map_instructions(),
                                         remote_store_instructions(),
                                         tensor_core_instructions()});

  const bool on_floats = mnemonic.find(".f16") != std::string_view::npos ||
                         mnemonic.find(".bf16") != std::string_view::npos ||
                         mnemonic.find(".f32") != std::string_view::npos ||
                         mnemonic.find(".f64") != std::string_view::npos;
  for (std::string_view opcode = mnemonic;; opcode = opcode.substr(0, opcode.rfind('.'))) {
    if (const auto found = for_floats.find(opcode); on_floats && found != for_floats.end())
      return *found;
    if (const auto found = general.find(opcode); found != general.end()) return *found;
    if (opcode.find('.') != std::string_view::npos) continue;
    // ptxas takes `vote.ballot.sync` for `vote.sync.ballot`, and CUB writes it so.
    const auto synchronized = general.find(std::string(opcode) + ".sync");
    if (synchronized == general.end() || mnemonic.find(".sync") == std::string_view::npos)
      throw Unsupported("the simulator does not know this instruction");
    return *synchronized;
  }
}

void emit_announcement(Decoder& decoder, Sync::Kind kind) {
  decoder.emit([kind](Warp& warp, const Op& op) { warp.announce(op, kind); });
}

void ignore_operands(Decoder& decoder) {
  while (decoder.has_operand()) decoder.next();
}

}  // namespace sim
