#include <fmt/core.h>

#include "sim/instructions/instruction_set.hpp"

// setmaxnreg, which moves registers between the warps of a CTA.
namespace sim {
namespace {

using std::uint32_t;

constexpr uint32_t kRegistersPerSm = 65536;
constexpr uint32_t kStep = 8;
constexpr uint32_t kMaxRegisters = 256;

// A kernel that uses setmaxnreg starts with all the registers that its bounds allow. Returns 0 if
// they fix no count: a bound on threads does so only together with one on CTAs.
uint32_t entry_registers(const ptx::Function& entry) {
  const auto threads = entry.required_threads ? entry.required_threads : entry.max_threads;
  if (!threads || !(entry.min_ctas_per_sm || entry.max_registers))
    return entry.max_registers.value_or(0);
  // Each of the SM's four schedulers has a quarter of the registers.
  const uint64_t warps =
      (volume(*threads) + kWarpLanes - 1) / kWarpLanes * entry.min_ctas_per_sm.value_or(1);
  const auto share = static_cast<uint32_t>(kRegistersPerSm / 4 / kWarpLanes /
                                           std::max<uint64_t>((warps + 3) / 4, 1));
  return std::min(
      {share / kStep * kStep, entry.max_registers.value_or(kMaxRegisters), kMaxRegisters});
}

void report(Warp& warp, const Op& op, Severity severity, const std::string& message,
            const char* fix) {
  if (!warp.cluster().is_first("setmaxnreg", &op)) return;
  warp.cluster().report({.rule = "setmaxnreg",
                         .severity = severity,
                         .message = message,
                         .parties = {warp.site(op).party()},
                         .fix = fix});
}

Flow set_register_count(Warp& warp, const Op& op, bool grows, uint32_t wanted) {
  const uint32_t at_entry = entry_registers(*warp.cluster().program().entry);
  if (at_entry == 0) {
    report(warp, op, Severity::warning,
           "ptxas ignores this instruction, because the kernel's launch bounds do not fix how many "
           "registers it starts with",
           "give the kernel __launch_bounds__(threads, 1), with both arguments");
    return Flow::next;
  }
  const uint32_t held = warp.register_limit == 0 ? at_entry : warp.register_limit;
  uint32_t& spare = warp.cta().spare_registers;
  if (grows ? wanted < held : wanted > held) {
    report(warp, op, Severity::error,
           fmt::format("a warp that holds {} registers cannot {} to {}", held,
                       grows ? "grow" : "shrink", wanted),
           "use .inc for more registers than the warp holds, and .dec for fewer");
    return Flow::next;
  }
  if (wanted > held + spare) {
    if (!warp.cluster().is_stuck()) return Flow::block;
    report(warp, op, Severity::error,
           fmt::format("a warp that holds {} registers waits for ever to have {}: the CTA began "
                       "with {} for each of its {} warps, and has {} to spare",
                       held, wanted, at_entry, warp.cta().warps().size(), spare),
           "make the warps' counts add up to no more than they began with");
    warp.cluster().wake();
    return Flow::next;
  }
  spare = spare + held - wanted;
  warp.register_limit = wanted;
  warp.cluster().wake();
  return Flow::next;
}

void decode_setmaxnreg(Decoder& decoder) {
  const bool grows = decoder.take_one({"dec", "inc"}) == 1;
  decoder.take("sync");
  decoder.take("aligned");
  decoder.take_type();
  const auto wanted = static_cast<uint32_t>(decoder.next_immediate());
  decoder.require(wanted >= 24 && wanted <= kMaxRegisters && wanted % kStep == 0,
                  "its count must be a multiple of 8 from 24 to 256");
  decoder
      .emit([=](Warp& warp, const Op& op) { return set_register_count(warp, op, grows, wanted); },
            Convergence::warp)
      .explain_wait = [](Warp&, const Op&, int) { return "waits for registers"; };
}

}  // namespace

InstructionGroup register_budget_instructions() { return {{"setmaxnreg", decode_setmaxnreg}}; }

}  // namespace sim
