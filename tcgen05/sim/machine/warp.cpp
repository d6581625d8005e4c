#include "sim/machine/warp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "sim/machine/cluster.hpp"

namespace sim {

using State = Warp::Path::State;

int Site::cta() const { return warp->cta().rank(); }

SavedSite Site::saved() const {
  return {.program = &warp->cluster().program(),
          .cta = warp->cta().index(),
          .op = warp->pc(*op),
          .lanes = lanes,
          .warp = warp->index()};
}

Warp::Warp(Cta& cta, int index)
    : cta_(&cta),
      cluster_(&cta.cluster()),
      ops_(cluster_->program().ops.data()),
      index_(index),
      has_breakpoints_(!cluster_->launch().breakpoints.empty()),
      slots_(cluster_->program().slot_count),
      pending_writer_(slots_.size()),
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
  // Each path has a budget of its own, so that one which spins cannot starve its siblings. A
  // sibling that goes first passes the place where a card would join them, so a warp whose steps
  // are observed waits longer for that.
  const std::uint32_t while_diverged = step_observers > 0 ? kWarpLanes * budget : budget;
  for (Path path; spent < kWarpLanes * while_diverged && take_path(path);) {
    const std::uint32_t own = paths_.empty() ? budget : while_diverged;
    const std::uint32_t ran = run_path(path, own - spent % own);
    cluster_->spin_detector().note(*this, path.lanes, path.pc, ran);
    spent += ran;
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
    cluster_->spin_detector().note(*this, path.lanes, path.pc, run_path(path, 1));
  }
}

// The path at the earliest op goes first, which brings lanes back together after a branch.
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
  const auto same_op = std::ranges::find(paths_, path.pc, &Path::pc);
  if (same_op == paths_.end()) {
    paths_.push_back(path);
  } else {
    *same_op = {.pc = path.pc, .lanes = path.lanes | same_op->lanes, .yielded = path.yielded};
  }
}

void Warp::send(LaneMask lanes, std::uint32_t pc) {
  put_path({.pc = pc, .lanes = lanes, .yielded = is_last_of_turn_});
}

Flow Warp::exit(const Op& op) {
  live_ &= ~active_;
  for (Path& path : paths_) {
    if (path.state == State::converging) path.state = State::ready;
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
    cluster_->notify(&Observer::on_sync, Sync{.site = {.warp = this, .op = &op, .lanes = group},
                                              .kind = Sync::Kind::warp_sync});
    if ((group & ~active_) != 0) cluster_->retry_blocked();
  }
  const LaneMask ready = active_ & past_rendezvous_;
  past_rendezvous_ &= ~ready;
  return proceed(op, ready);
}

std::uint32_t Warp::run_path(Path path, std::uint32_t budget) {
  std::uint32_t rejoin_pc = UINT32_MAX;
  for (const Path& other : paths_) {
    if (other.pc > path.pc) rejoin_pc = std::min(rejoin_pc, other.pc);
  }

  std::uint32_t pc = path.pc;
  std::uint32_t spent = 0;
  for (; pc != rejoin_pc && spent < budget; ++pc, ++spent) {
    const Op& op = ops_[pc];
    active_ = path.lanes;
    if (op.guard) active_ &= op.guard_negated ? ~true_lanes(*op.guard) : true_lanes(*op.guard);
    if (active_ != 0 && last_pending_.id > last_awaited_) complete_pending_results(op);
    if (step_observers > 0)
      cluster_->notify(&Observer::on_step, Site{.warp = this, .op = &op, .lanes = path.lanes});
    if (active_ == 0) continue;

    const LaneMask ran = active_;
    is_last_of_turn_ = spent + 1 == budget;
    const bool runs_diverged = path.runs_diverged && pc == path.pc;
    const bool incomplete =
        op.convergence != Convergence::none && !runs_diverged && missing_lanes(op) != 0;
    const Flow flow = incomplete ? Flow::block : execute(op);
    if (has_breakpoints_ && flow != Flow::block && flow != Flow::defer) check_breakpoint(op, ran);
    if (flow == Flow::next) continue;

    send(path.lanes & ~ran, pc + 1);
    if (flow == Flow::yield) put_path({.pc = pc + 1, .lanes = ran, .yielded = true});
    if (flow == Flow::defer) put_path({.pc = pc, .lanes = ran, .state = State::deferred});
    if (flow != Flow::block) return spent + 1;
    put_path({.pc = pc,
              .lanes = ran,
              .state = incomplete ? State::converging : State::blocked,
              .blocked_in = cluster_->epoch()});
    return spent;
  }
  put_path({.pc = pc, .lanes = path.lanes, .yielded = spent == budget});
  return spent;
}

Flow Warp::execute(const Op& op) {
  try {
    if (op.convergence == Convergence::warp && active_ != launched_) report_divergence(op, active_);
    return op.action(*this, op);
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

// If most lanes are converging while a few wait at an mbarrier, the fault is a hang at the
// mbarrier.
bool Warp::release_divergent() {
  const bool awaits_mbarrier = std::ranges::any_of(paths_, [&](const Path& path) {
    return path.state != State::converging && ops_[path.pc].mnemonic.starts_with("mbarrier");
  });
  Path* fewest = nullptr;
  for (Path& path : paths_) {
    if (path.state == State::converging && ops_[path.pc].convergence == Convergence::warp &&
        (fewest == nullptr || std::popcount(path.lanes) < std::popcount(fewest->lanes)))
      fewest = &path;
  }
  if (fewest == nullptr ||
      (awaits_mbarrier && 2 * std::popcount(fewest->lanes) > std::popcount(live_)))
    return false;
  fewest->state = State::ready;
  fewest->runs_diverged = true;
  return true;
}

LaneMask Warp::missing_lanes(const Op& op) {
  LaneMask wanted = kAllLanes;
  if (op.convergence == Convergence::member_mask) {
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

// Touching a register that an operation has yet to write completes that operation. Most movs are
// renamings that the assembler removes, so their destination is pending in its turn.
void Warp::complete_pending_results(const Op& op) {
  AsyncId touched = 0;
  AsyncId used = 0;
  for (const Arg& arg : op.args) {
    if (op.accumulates_in_order && arg.written) continue;
    const AsyncId id =
        std::max(pending_writer_[arg.slot], pending_writer_[arg.slot + arg.slots - 1]);
    touched = std::max(touched, id);
    if (arg.read) used = std::max(used, id);
  }
  if (touched <= last_awaited_) return;
  cluster_->async().finish(*this, last_pending_.unit, touched);
  for (const Arg& arg : op.args) {
    if (arg.written) std::fill_n(&pending_writer_[arg.slot], arg.slots, used);
  }
  if (used <= last_awaited_ || (op.mnemonic.starts_with("mov.") && !op.is_snapshot)) return;
  last_awaited_ = used;
  cluster_->notify(&Observer::on_sync,
                   Sync{.site = site(op),
                        .kind = Sync::Kind::register_use,
                        .object = static_cast<std::uint64_t>(last_pending_.unit),
                        .operation = used,
                        .issuer = this});
}

void Warp::mark_results_pending(const Operation& operation) {
  last_pending_ = operation;
  for (const Arg& arg : operation.site.op->args) {
    if (arg.written) pending_writer_[arg.slot] = operation.id;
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

void Warp::wait_groups(const Op& op, Unit unit, std::size_t open, bool awaits_writes) {
  Sync wait{.site = {.warp = this, .op = &op},
            .kind = Sync::Kind::unit_wait,
            .object = static_cast<std::uint64_t>(unit),
            .issuer = this};
  for (const int lane : lanes()) {
    Groups& own = groups(unit, lane);
    own.last_awaited = std::max(own.last_awaited, own.last_before(open));
    while (own.committed.size() > open) own.committed.pop_front();
    if (own.last_awaited != 0) wait.site.lanes |= lane_bit(lane);
    wait.operation = std::max(wait.operation, own.last_awaited);
  }
  if (wait.site.lanes == 0) wait.site.lanes = active_;
  complete(wait);
  wait.kind = Sync::Kind::bulk_write_wait;
  if (awaits_writes) cluster_->notify(&Observer::on_sync, wait);
}

void Warp::wait_for(const Op& op, Unit unit, AsyncId last, Warp& issuer) {
  complete({.site = site(op),
            .kind = Sync::Kind::unit_wait,
            .object = static_cast<std::uint64_t>(unit),
            .operation = last,
            .issuer = &issuer});
}

void Warp::complete(const Sync& wait) {
  const auto unit = static_cast<Unit>(wait.object);
  cluster_->async().finish(*wait.issuer, unit, wait.operation);
  if (wait.issuer == this && unit == last_pending_.unit)
    last_awaited_ = std::max(last_awaited_, wait.operation);
  cluster_->notify(&Observer::on_sync, wait);
}

void Warp::announce(const Op& op, Sync::Kind kind, std::uint64_t object, MemoryOrder order) {
  cluster_->notify(
      &Observer::on_sync,
      Sync{.site = site(op), .kind = kind, .cta = cta_->rank(), .object = object, .order = order});
}

}  // namespace sim
