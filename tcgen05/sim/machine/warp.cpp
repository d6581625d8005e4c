#include "sim/machine/warp.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/cluster.hpp"

namespace sim {

using State = Warp::Path::State;

int Site::cta() const { return warp->cta().rank(); }

Party Site::party(const std::string& role) const {
  const std::string who =
      std::has_single_bit(lanes)
          ? fmt::format("thread {}", warp->index() * kWarpLanes + first_lane(lanes))
          : fmt::format("warp {}{}", warp->index(),
                        lanes == kAllLanes ? "" : fmt::format(" (lanes {:#010x})", lanes));
  return {.description =
              fmt::format("{} of CTA ({}), at {}{}{}", who, fmt::join(warp->cta().index(), ", "),
                          op->mnemonic, role.empty() ? "" : ": ", role),
          .stack = warp->cluster().program().inline_stack(*op)};
}

Warp::Warp(Cta& cta, int index)
    : cta_(&cta),
      cluster_(&cta.cluster()),
      ops_(cluster_->program().ops.data()),
      index_(index),
      has_breakpoints_(!cluster_->launch().breakpoints.empty()),
      slots_(cluster_->program().slot_count),
      owed_by_(slots_.size()),
      local_bytes_(cluster_->program().local_bytes),
      local_(kWarpLanes * local_bytes_, kPoison) {
  const auto threads = static_cast<int>(volume(cluster_->launch().block)) - index * kWarpLanes;
  live_ = launched_ = threads >= kWarpLanes ? kAllLanes : lane_bit(threads) - 1;
  paths_.push_back({.lanes = live_});
  for (Slot& slot : slots_) std::memset(slot.cells, static_cast<int>(kPoison), sizeof slot.cells);
  for (const Constant& constant : cluster_->program().constants) {
    for (int lane = 0; lane < kWarpLanes; ++lane)
      set_bits(constant.arg, lane, constant.value(*this, lane));
  }
}

std::uint32_t Warp::run(std::uint32_t budget) {
  for (Path& path : paths_) path.yielded = false;
  std::uint32_t spent = 0;
  // Each path has a budget of its own, so that one which spins cannot starve its siblings.
  for (Path path; spent < kWarpLanes * budget && take_path(path);) {
    spent += run_path(path, budget - spent % budget);
  }
  return spent;
}

bool Warp::has_deferred() const {
  return std::ranges::count(paths_, State::deferred, &Path::state) > 0;
}

void Warp::run_deferred() {
  while (has_deferred()) {
    const auto found = std::ranges::find(paths_, State::deferred, &Path::state);
    const Path path = *found;
    paths_.erase(found);
    run_path(path, 1);
  }
}

// The earliest op goes first, which brings lanes back together after a branch.
bool Warp::take_path(Path& path) {
  auto best = paths_.end();
  for (auto candidate = paths_.begin(); candidate != paths_.end(); ++candidate) {
    const bool can_run = candidate->state == State::blocked
                             ? candidate->blocked_in != cluster_->epoch()
                             : candidate->state == State::ready && !candidate->yielded;
    if (can_run && (best == paths_.end() || candidate->pc < best->pc)) best = candidate;
  }
  if (best == paths_.end()) return false;
  path = *best;
  paths_.erase(best);
  return true;
}

void Warp::put_path(Path path) {
  if (path.lanes == 0) return;
  const auto twin = std::ranges::find(paths_, path.pc, &Path::pc);
  if (twin == paths_.end()) {
    paths_.push_back(path);
  } else {
    *twin = {.pc = path.pc, .lanes = path.lanes | twin->lanes, .yielded = path.yielded};
  }
}

void Warp::send(LaneMask lanes, std::uint32_t pc) {
  put_path({.pc = pc, .lanes = lanes, .yielded = out_of_turn_});
}

Flow Warp::exit(const Op& op) {
  live_ &= ~active_;
  for (Path& path : paths_) {
    if (path.state == State::gathering) path.state = State::ready;
  }
  cta_->on_exit(site(op));
  return Flow::moved;
}

Flow Warp::proceed(const Op& op, LaneMask ready) {
  if ((active_ & ~ready) == 0) return Flow::next;
  if ((active_ & ready) == 0) return Flow::block;
  send(active_ & ready, pc(op) + 1);
  send(active_ & ~ready, pc(op));
  return Flow::moved;
}

Flow Warp::rendezvous(const Op& op, const Arg& members) {
  at_rendezvous_ |= active_ & ~past_rendezvous_;
  for (const int lane : lanes()) {
    const LaneMask group = (get(members, lane) | lane_bit(lane)) & live_;
    if ((group & ~at_rendezvous_) != 0) continue;
    at_rendezvous_ &= ~group;
    past_rendezvous_ |= group;
    note_meeting();
    if ((group & ~active_) != 0) cluster_->retry_blocked();
  }
  const LaneMask ready = active_ & past_rendezvous_;
  past_rendezvous_ &= ~ready;
  return proceed(op, ready);
}

std::uint32_t Warp::run_path(Path path, std::uint32_t budget) {
  std::uint32_t meeting = UINT32_MAX;
  for (const Path& other : paths_) {
    if (other.pc > path.pc) meeting = std::min(meeting, other.pc);
  }

  std::uint32_t pc = path.pc;
  std::uint32_t spent = 0;
  for (; pc != meeting && spent < budget; ++pc, ++spent) {
    const Op& op = ops_[pc];
    active_ = path.lanes;
    if (op.guard) active_ &= op.guard_negated ? ~true_lanes(*op.guard) : true_lanes(*op.guard);
    if (active_ == 0) continue;

    const LaneMask ran = active_;
    out_of_turn_ = spent + 1 == budget;
    const bool goes_alone = path.goes_alone && pc == path.pc;
    const bool incomplete = op.gather != Gather::none && !goes_alone && missing_lanes(op) != 0;
    const Flow flow = incomplete ? Flow::block : execute(op);
    if (has_breakpoints_ && flow != Flow::block && flow != Flow::defer) check_breakpoint(op, ran);
    if (flow == Flow::next) continue;

    send(path.lanes & ~ran, pc + 1);
    if (flow == Flow::yield) put_path({.pc = pc + 1, .lanes = ran, .yielded = true});
    if (flow == Flow::defer) put_path({.pc = pc, .lanes = ran, .state = State::deferred});
    if (flow != Flow::block) return spent + 1;
    put_path({.pc = pc,
              .lanes = ran,
              .state = incomplete ? State::gathering : State::blocked,
              .blocked_in = cluster_->epoch()});
    return spent;
  }
  put_path({.pc = pc, .lanes = path.lanes, .yielded = spent == budget});
  return spent;
}

Flow Warp::execute(const Op& op) {
  if (last_owing_.id > last_settled_) collect_owed(op);
  try {
    if (op.gather == Gather::none) return op.action(*this, op);
    if (op.gather == Gather::warp && active_ != launched_) report_divergence(op, active_);
    note_meeting();
    const Flow flow = op.action(*this, op);
    note_meeting();
    return flow;
  } catch (const Fault& fault) {
    cluster_->report_fault(fault, site(op), op.falls_through);
    return Flow::next;
  }
}

void Warp::check_breakpoint(const Op& op, LaneMask lanes) {
  if (cluster_->launch().breakpoints.contains(&op))
    cluster_->notify(&Observer::on_breakpoint, Site{.warp = this, .op = &op, .lanes = lanes});
}

void Warp::report_divergence(const Op& op, LaneMask lanes) {
  if (!cluster_->is_first("divergent-warp", &op)) return;
  Finding finding{
      .rule = "divergent-warp",
      .message = fmt::format(
          "an instruction that a whole warp must run together is run by {} of its lanes{}",
          std::popcount(lanes), live_ == launched_ ? "" : "; some have exited"),
      .parties = {Site{.warp = this, .op = &op, .lanes = lanes}.party()},
      .fix =
          "choose whole warps for it, as `if (threadIdx.x / 32 == 0)` does, and not single lanes"};
  for (const Path& path : paths_)
    finding.parties.push_back(
        Site{.warp = this, .op = &ops_[path.pc], .lanes = path.lanes}.party("is elsewhere"));
  cluster_->report(std::move(finding));
}

// When most lanes wait for one that is stuck at an mbarrier, it is that one that hangs.
bool Warp::release_divergent() {
  const bool awaits_mbarrier = std::ranges::any_of(paths_, [&](const Path& path) {
    return path.state != State::gathering && ops_[path.pc].mnemonic.starts_with("mbarrier");
  });
  Path* fewest = nullptr;
  for (Path& path : paths_) {
    if (path.state == State::gathering && ops_[path.pc].gather == Gather::warp &&
        (fewest == nullptr || std::popcount(path.lanes) < std::popcount(fewest->lanes)))
      fewest = &path;
  }
  if (fewest == nullptr ||
      (awaits_mbarrier && 2 * std::popcount(fewest->lanes) > std::popcount(live_)))
    return false;
  fewest->state = State::ready;
  fewest->goes_alone = true;
  return true;
}

LaneMask Warp::missing_lanes(const Op& op) {
  LaneMask wanted = kAllLanes;
  if (op.gather == Gather::last_arg) {
    wanted = 0;
    for (const int lane : lanes()) wanted |= get(op.args.back(), lane);
  }
  return wanted & live_ & ~active_;
}

LaneMask Warp::true_lanes(const Arg& predicate) {
  static constexpr auto kBits = [] {
    std::array<LaneMask, kWarpLanes> bits{};
    for (int lane = 0; lane < kWarpLanes; ++lane) bits[lane] = lane_bit(lane);
    return bits;
  }();
  const std::uint32_t* values = cells<std::uint32_t>(predicate);
  LaneMask mask = 0;
  for (int lane = 0; lane < kWarpLanes; ++lane) mask |= kBits[lane] & (0 - (values[lane] & 1));
  return mask;
}

LaneMask Warp::lanes_like(int lane, const Arg& arg) {
  const std::uint64_t value = bits(arg, lane);
  LaneMask alike = 0;
  for (const int other : lanes()) alike |= bits(arg, other) == value ? lane_bit(other) : 0;
  return alike;
}

// A mov is no use of a result, since the assembler removes it: it only passes the debt on.
void Warp::collect_owed(const Op& op) {
  AsyncId touched = 0;
  AsyncId used = 0;
  for (const Arg& arg : op.args) {
    if (op.queues_behind_writers && arg.written) continue;
    const AsyncId id = std::max(owed_by_[arg.slot], owed_by_[arg.slot + arg.slots - 1]);
    touched = std::max(touched, id);
    if (arg.read) used = std::max(used, id);
  }
  if (touched <= last_settled_) return;
  cluster_->async().finish(*this, last_owing_.unit, touched);
  for (const Arg& arg : op.args) {
    if (arg.written) std::fill_n(&owed_by_[arg.slot], arg.slots, used);
  }
  if (used <= last_settled_ || op.mnemonic.starts_with("mov.")) return;
  last_settled_ = used;
  cluster_->notify(&Observer::on_sync, Sync{.site = site(op),
                                            .kind = Sync::Kind::register_use,
                                            .object = static_cast<std::uint64_t>(last_owing_.unit),
                                            .operation = used,
                                            .issuer = this});
}

void Warp::owe_results(const Operation& operation) {
  last_owing_ = operation;
  for (const Arg& arg : operation.site.op->args) {
    if (arg.written) owed_by_[arg.slot] = operation.id;
  }
}

Warp::Groups& Warp::groups(Unit unit, int lane) {
  std::vector<Groups>& by_lane = groups_[static_cast<int>(unit)];
  by_lane.resize(kWarpLanes);
  return by_lane[lane];
}

Operation Warp::issue(const Site& site, Unit unit, std::function<void(const Operation&)> effect) {
  const Operation operation = cluster_->async().issue(site, unit, std::move(effect));
  for (const int lane : SetBits(site.lanes)) groups(unit, lane).last_issued = operation.id;
  return operation;
}

void Warp::commit_group(Unit unit) {
  for (const int lane : lanes())
    groups(unit, lane).committed.push_back(groups(unit, lane).last_issued);
}

void Warp::wait_groups(const Op& op, Unit unit, std::size_t open) {
  AsyncId last = 0;
  for (const int lane : lanes()) {
    Groups& own = groups(unit, lane);
    last = std::max(last, own.last_before(open));
    while (own.committed.size() > open) own.committed.pop_front();
  }
  wait_for(op, unit, last, *this);
}

void Warp::wait_for(const Op& op, Unit unit, AsyncId last, Warp& issuer) {
  cluster_->async().finish(issuer, unit, last);
  if (&issuer == this && unit == last_owing_.unit) last_settled_ = std::max(last_settled_, last);
  cluster_->notify(&Observer::on_sync, Sync{.site = site(op),
                                            .kind = Sync::Kind::unit_wait,
                                            .object = static_cast<std::uint64_t>(unit),
                                            .operation = last,
                                            .issuer = &issuer});
}

void Warp::announce(const Op& op, Sync::Kind kind, std::uint64_t object) {
  cluster_->notify(&Observer::on_sync,
                   Sync{.site = site(op), .kind = kind, .cta = cta_->rank(), .object = object});
}

}  // namespace sim
