#include "sim/events/events.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sim {

Party SavedSite::party(const std::string& role) const {
  const std::string who =
      std::has_single_bit(lanes)
          ? fmt::format("thread {}", warp * kWarpLanes + first_lane(lanes))
          : fmt::format("warp {}{}", warp,
                        lanes == kAllLanes ? "" : fmt::format(" (lanes {:#010x})", lanes));
  return {.description = fmt::format("{} of CTA ({}), at {}{}{}", who, fmt::join(cta, ", "),
                                     program->ops[op].mnemonic, role.empty() ? "" : ": ", role),
          .stack = program->inline_stack(program->ops[op])};
}

}  // namespace sim
