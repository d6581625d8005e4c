#include "sim/trace/communication.hpp"

#include <algorithm>

namespace sim {
namespace {

// Whether some way on from an op reads one of its slots before writing it. A call counts as a read.
bool is_read_after(const Program& program, std::uint32_t writer, std::uint32_t slot) {
  std::vector<bool> is_seen(program.ops.size());
  for (std::vector<std::uint32_t> frontier{writer + 1}; !frontier.empty();) {
    const std::uint32_t at = frontier.back();
    frontier.pop_back();
    if (at >= is_seen.size() || is_seen[at]) continue;
    is_seen[at] = true;
    const Op& op = program.ops[at];
    const auto has = [&](bool Arg::* use) {
      return std::ranges::any_of(
          op.args, [&](const Arg& arg) { return arg.*use && slot - arg.slot < arg.slots; });
    };
    if (has(&Arg::read) || op.mnemonic.starts_with("call")) return true;
    if (has(&Arg::written) && !op.guard) continue;
    frontier.insert(frontier.end(), op.targets.begin(), op.targets.end());
    if (op.falls_through || op.guard) frontier.push_back(at + 1);
  }
  return false;
}

// Triton writes every atomic as `atom`, also where `red` would do.
bool uses_result(const Program& program, std::uint32_t index) {
  for (const Arg& arg : program.ops[index].args) {
    for (std::uint32_t i = 0; arg.written && i < arg.slots; ++i) {
      if (is_read_after(program, index, arg.slot + i)) return true;
    }
  }
  return false;
}

}  // namespace

std::vector<bool> communicating_ops(const Program& program) {
  std::vector<bool> communicates(program.ops.size());
  for (std::uint32_t i = 0; i < program.ops.size(); ++i) {
    const std::string_view mnemonic = program.ops[i].mnemonic;
    const auto has = [&](std::string_view text) {
      return mnemonic.find(text) != std::string::npos;
    };
    const bool is_strong_load =
        mnemonic.starts_with("ld.") && (has(".acquire") || has(".relaxed") || has(".volatile"));
    communicates[i] =
        !has(".shared") &&
        (is_strong_load || (mnemonic.starts_with("atom.") && uses_result(program, i)));
  }
  return communicates;
}

}  // namespace sim
