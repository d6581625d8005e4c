#include "sim/profile/checkpoints.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "sim/trace/opcodes.hpp"

namespace sim::profile {
namespace {

using std::uint32_t;

// The start of each one's basic block, for ops and for instructions.
template <class Step>
std::vector<uint32_t> block_starts_of(std::span<const Step> steps) {
  std::vector<bool> begins(steps.size() + 1);
  for (uint32_t i = 0; i < steps.size(); ++i) {
    for (const uint32_t target : steps[i].targets) begins[target] = true;
    if (!steps[i].targets.empty() || !steps[i].falls_through) begins[i + 1] = true;
  }
  std::vector<uint32_t> starts(steps.size());
  for (uint32_t i = 1; i < steps.size(); ++i) starts[i] = begins[i] ? i : starts[i - 1];
  return starts;
}

// The first op of each line whose ops all run together, and under no guard.
std::map<int, uint32_t> plain_lines(const Program& program, std::span<const uint32_t> blocks) {
  std::map<int, uint32_t> lines;
  std::set<int> others;
  for (uint32_t i = 0; i < program.ops.size(); ++i) {
    const Op& op = program.ops[i];
    const uint32_t first = lines.try_emplace(op.ptx_line, i).first->second;
    if (op.guard || !op.targets.empty() || !op.falls_through || blocks[first] != blocks[i])
      others.insert(op.ptx_line);
  }
  for (const int line : others) lines.erase(line);
  return lines;
}

// How surely the op becomes exactly one such instruction. That matters where ptxas unrolls a loop:
// it keeps each lap's arithmetic, but may join the laps' loads, and does join their counters.
int fidelity(const Op& op, const Sass& instruction, std::ptrdiff_t copies) {
  const std::string_view name = op.mnemonic.substr(0, op.mnemonic.find('.'));
  const Cost cost = cost_of(instruction, kCards.front());
  const Pipe pipe = cost.pipe;
  const auto is_named = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::count(names, name) > 0;
  };
  const bool is_split = op.mnemonic.ends_with("x2") && !instruction.opcode().ends_with('2');
  const bool is_float = pipe == Pipe::fma || pipe == Pipe::fp64;
  if (!is_split && (pipe == Pipe::mufu || (is_float && is_named({"fma", "add", "sub", "mul"}))))
    return 4;
  if (pipe >= Pipe::tmem && is_named({"ld", "st", "tcgen05", "ldmatrix", "shfl", "atom", "red"}) &&
      !cost.is_spill)
    return 3;
  if (op.mnemonic.ends_with("32") &&
      is_named({"xor", "min", "max", "selp", "mad", "shr", "prmt", "mma"}))
    return 2;
  return copies == 1 ? 1 : 0;
}

struct Candidate {
  std::size_t support = 0;  // The instructions of its block that came from its op's block.
  uint32_t op = 0;
  const Sass* instruction = nullptr;
};

Candidate best_of(std::span<const Sass> block, const Program& program,
                  std::span<const uint32_t> op_blocks, const std::map<int, uint32_t>& lines) {
  std::map<uint32_t, std::vector<const Sass*>> by_origin;
  std::map<std::pair<int, std::string_view>, std::ptrdiff_t> copies;
  for (const Sass& instruction : block) {
    const auto op = lines.find(instruction.ptx_line);
    const std::string_view opcode = instruction.opcode();
    const bool is_control =
        !instruction.targets.empty() || opcode == "NOP" || opcode == "BSSY" || opcode == "BSYNC";
    if (op == lines.end() || instruction.is_predicated || is_control) continue;
    by_origin[op_blocks[op->second]].push_back(&instruction);
    ++copies[{instruction.ptx_line, instruction.mnemonic}];
  }
  if (by_origin.empty()) return {};
  const std::vector<const Sass*>& own =
      std::ranges::max_element(by_origin, {}, [](const auto& each) {
        return each.second.size();
      })->second;
  const Sass* best = std::ranges::max(own, {}, [&](const Sass* each) {
    return fidelity(program.ops[lines.at(each->ptx_line)], *each,
                    copies[{each->ptx_line, each->mnemonic}]);
  });
  return {.support = own.size(), .op = lines.at(best->ptx_line), .instruction = best};
}

// The guarded accesses that ptxas has never predicated. It may branch around them instead.
std::map<int, uint32_t> lines_branched_around(const Program& program, std::span<const Sass> code) {
  std::map<int, uint32_t> lines;
  for (uint32_t i = 0; i < program.ops.size(); ++i) {
    if (is_guarded_access(program.ops[i])) lines.emplace(program.ops[i].ptx_line, i);
  }
  for (const Sass& instruction : code) {
    if (instruction.is_predicated && cost_of(instruction, kCards.front()).pipe == Pipe::load_store)
      lines.erase(instruction.ptx_line);
  }
  return lines;
}

std::optional<Candidate> guarded_access_in(std::span<const Sass> block,
                                           const std::map<int, uint32_t>& guarded_lines) {
  for (const Sass& instruction : block) {
    const auto op = guarded_lines.find(instruction.ptx_line);
    const Cost cost = cost_of(instruction, kCards.front());
    if (op != guarded_lines.end() && cost.pipe == Pipe::load_store && !cost.is_spill)
      return Candidate{.support = 1, .op = op->second, .instruction = &instruction};
  }
  return std::nullopt;
}

int retry_line_of(std::span<const Sass> code, std::span<const Anchor> anchors, uint32_t poll) {
  const auto branch_after = [&](uint32_t at) {
    while (at + 1 < code.size() && code[at].targets.empty()) ++at;
    return at;
  };
  for (const uint32_t loop : code[branch_after(poll)].targets) {
    const uint32_t end = branch_after(loop);
    if (std::ranges::count(code[end].targets, loop) == 0) continue;
    for (uint32_t i = loop; i < end; ++i) {
      if (anchors[i] == Anchor::none) continue;
      return anchors[i] == Anchor::mbarrier_wait ? code[i].ptx_line : 0;
    }
  }
  return 0;
}

}  // namespace

Checkpoints::Checkpoints(std::span<const Sass> code, const Program& program)
    : marks_block(code.size()), block_starts(block_starts_of(code)) {
  // A DEPBAR is in the PTX only if it counts groups of copies. ptxas adds those that count loads.
  std::set<int> of_groups{kScoreboards};
  for (const Sass& instruction : code) {
    if (instruction.opcode() == "LDGDEPBAR" || instruction.opcode() == "UTMACMDFLUSH")
      of_groups.insert(instruction.write_scoreboard), of_groups.insert(instruction.read_scoreboard);
  }
  for (const Sass& instruction : code)
    anchors.push_back(of_groups.contains(instruction.counted_scoreboard) ? anchor_of(instruction)
                                                                         : Anchor::none);
  for (uint32_t i = 0; i < code.size(); ++i)
    retry_lines.push_back(anchors[i] == Anchor::mbarrier_wait ? retry_line_of(code, anchors, i)
                                                              : 0);
  const std::vector<uint32_t> op_blocks = block_starts_of(std::span(program.ops));
  const std::map<int, uint32_t> lines = plain_lines(program, op_blocks);

  const std::map<int, uint32_t> guarded_lines = lines_branched_around(program, code);

  std::map<uint32_t, Candidate> chosen;  // By the block of PTX, or by a guarded op.
  for (uint32_t begin = 0, end = 0; begin < code.size(); begin = end) {
    bool has_anchor = false;
    for (; end < code.size() && block_starts[end] == begin; ++end)
      has_anchor |= anchors[end] != Anchor::none && anchors[end] != Anchor::exit;
    if (has_anchor || code[begin].is_in_helper) continue;
    const std::span<const Sass> block = code.subspan(begin, end - begin);
    const bool follows_guard = begin > 0 && code[begin - 1].is_predicated &&
                               guarded_lines.contains(code[begin - 1].ptx_line);
    if (const auto access = guarded_access_in(block, guarded_lines); access && follows_guard) {
      chosen[static_cast<uint32_t>(program.ops.size()) + access->op] = *access;
      continue;
    }
    const Candidate candidate = best_of(block, program, op_blocks, lines);
    if (candidate.support > 0 && candidate.support > chosen[op_blocks[candidate.op]].support)
      chosen[op_blocks[candidate.op]] = candidate;
  }

  std::map<int, std::string_view> mnemonics;
  for (const auto& [block, candidate] : chosen) {
    marking_ops.push_back(candidate.op);
    mnemonics[candidate.instruction->ptx_line] = candidate.instruction->mnemonic;
  }
  std::ranges::sort(marking_ops);
  std::set<std::pair<uint32_t, int>> moves;
  // ptxas copies blocks when it unrolls or peels a loop.
  for (uint32_t i = 0; i < code.size(); ++i) {
    const auto found = mnemonics.find(code[i].ptx_line);
    if (found == mnemonics.end() || found->second != code[i].mnemonic) continue;
    // But the moves that fill many registers with one value may all have the same line.
    const bool is_move = lines.contains(found->first) &&
                         program.ops[lines.at(found->first)].mnemonic.starts_with("mov.");
    marks_block[i] = !is_move || moves.emplace(block_starts[i], found->first).second;
  }
}

}  // namespace sim::profile
