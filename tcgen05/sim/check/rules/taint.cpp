#include "sim/check/rules/taint.hpp"

#include <algorithm>

#include "sim/machine/cluster.hpp"

namespace sim {
namespace {

bool is_any(const Op& op, std::initializer_list<std::string_view> opcodes) {
  return std::ranges::count(opcodes, op.mnemonic.substr(0, op.mnemonic.find('.'))) > 0;
}

bool has_type(const Op& op, std::initializer_list<std::string_view> types) {
  return std::ranges::any_of(types,
                             [&](std::string_view type) { return op.mnemonic.ends_with(type); });
}

std::uint8_t result_bits(const Op& op) {
  if (!is_any(op, {"ld", "ldu"})) return 32;
  return has_type(op, {"b8", "u8", "s8"}) ? 8 : has_type(op, {"16"}) ? 16 : 32;
}

// Whether the result may keep only some bits of a source, or none.
bool picks_bits(const Op& op) {
  if (is_any(op, {"mov"})) return op.args.size() > 2;
  if (is_any(op, {"mul"})) return op.mnemonic.find(".f") == std::string_view::npos;
  return is_any(op, {"and", "or", "lop3", "prmt", "bfi", "bfe", "shf", "shl", "shr", "slct"});
}

}  // namespace

RegisterTaint::RegisterTaint(Warp& warp)
    : warp_(warp), slots_(warp.cluster().program().slot_count) {}

LaneMask RegisterTaint::poisoned_lanes(const Arg& arg, LaneMask among, int bits) const {
  LaneMask poisoned = 0;
  for (const int lane : SetBits(among)) {
    const auto word =
        static_cast<std::uint32_t>(warp_.bits(arg, lane) >> (arg.slots == 1 ? 0 : 32));
    const bool holds = bits == 32 ? looks_poisoned(word) : (~word << (32 - bits)) == 0;
    if (holds) poisoned |= lane_bit(lane);
  }
  return poisoned;
}

Taint RegisterTaint::taint_of(const Arg& arg, LaneMask among) const {
  const Taint& held = slots_[arg.slot];
  const LaneMask lanes = held.lanes & among;
  return {.lanes = held.test_bits == 0 ? lanes : poisoned_lanes(arg, lanes, held.test_bits),
          .source = held.source};
}

Taint RegisterTaint::taint_of_sources(const Op& op, std::size_t first, std::size_t end) const {
  Taint all;
  for (std::size_t i = first; i < end; ++i) {
    if (!op.args[i].read || slots_[op.args[i].slot].lanes == 0) continue;
    if (const Taint taint = taint_of(op.args[i], warp_.active()); taint.lanes != 0)
      all = {.lanes = all.lanes | taint.lanes, .source = taint.source};
  }
  return all;
}

Taint RegisterTaint::result_of(const Op& op, Taint sources) const {
  if (is_any(op, {"selp"}) && op.args.size() == 4) {
    const LaneMask first = warp_.true_lanes(op.args[3]);
    sources.lanes &= taint_of(op.args[1], first).lanes | taint_of(op.args[2], ~first).lanes |
                     taint_of(op.args[3], kAllLanes).lanes;
  } else if (op.convergence != Convergence::none) {
    sources = {.lanes = kAllLanes, .source = sources.source, .test_bits = 32};
  } else if (picks_bits(op)) {
    sources.test_bits = 32;
  }
  return sources;
}

void RegisterTaint::set_results(const Op& op, LaneMask lanes, Taint taint) {
  const bool was_stepping = tainted_slots_ > 0;
  for (const Arg& arg : op.args) {
    if (!arg.written || arg.fixed) continue;
    Taint& held = slots_[arg.slot];
    tainted_slots_ -= held.lanes != 0 ? 1 : 0;
    held.lanes &= ~lanes;
    if ((taint.lanes & lanes) != 0) {
      held = {.lanes = held.lanes | (taint.lanes & lanes),
              .source = taint.source,
              .test_bits =
                  std::max(taint.test_bits, held.lanes == 0 ? std::uint8_t{0} : held.test_bits)};
    }
    tainted_slots_ += held.lanes != 0 ? 1 : 0;
  }
  warp_.step_observers += (tainted_slots_ > 0 ? 1 : 0) - (was_stepping ? 1 : 0);
}

void RegisterTaint::taint_results(const Op& op, LaneMask lanes, std::uint8_t source) {
  set_results(op, lanes, {.lanes = lanes, .source = source, .test_bits = result_bits(op)});
}

RegisterTaint::Uses RegisterTaint::step(const Site& site) {
  const Op& op = *site.op;
  const auto stores = [&] {
    return is_any(op, {"st", "stmatrix", "red", "atom"}) || op.mnemonic.starts_with("wmma.store");
  };
  const auto loads = [&] {
    return is_any(op, {"ld", "ldu", "ldmatrix", "cp", "brx"}) ||
           op.mnemonic.starts_with("wmma.load");
  };
  Uses uses;
  Taint result;
  const Taint guard = op.guard ? taint_of(*op.guard, site.lanes) : Taint{};
  if (guard.lanes != 0 && (!op.falls_through || stores())) uses.control = guard;

  if (const Taint sources = taint_of_sources(op, 0, op.args.size()); sources.lanes != 0) {
    if (stores()) {
      const auto address =
          static_cast<std::size_t>(std::ranges::find(op.args, true, &Arg::read) - op.args.begin());
      if (const Taint taint = taint_of_sources(op, address, address + 1); taint.lanes != 0)
        uses.control = taint;
      uses.stored = taint_of_sources(op, address + 1, op.args.size());
      for (std::size_t i = address + 1; i < op.args.size(); ++i) {
        const LaneMask lanes = taint_of(op.args[i], uses.stored.lanes).lanes;
        for (const int lane : SetBits(lanes)) {
          const auto half = static_cast<std::uint16_t>(warp_.bits(op.args[i], lane));
          uses.stores_poison |= half == 0xFFFF || half == 0x7FFF;
        }
        uses.stores_poison |= poisoned_lanes(op.args[i], lanes, 32) != 0;
      }
    } else if (loads()) {
      uses.control = sources;
    } else {
      result = result_of(op, sources);
    }
  }
  set_results(op, warp_.active(), result);
  return uses;
}

}  // namespace sim
