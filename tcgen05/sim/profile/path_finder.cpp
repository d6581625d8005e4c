#include "sim/profile/path_finder.hpp"

#include <algorithm>
#include <queue>
#include <ranges>

namespace sim::profile {
namespace {

using std::uint32_t;
using Event = TracedEvent::Kind;

// Each instruction has a penalty of 1, which only breaks ties.
constexpr std::int64_t kUnseen = 1 << 20;  // The path passes a checkpoint that the trace lacks.
constexpr std::int64_t kMaybeUnseen = kUnseen / 8;    // It is predicated, or a poll that may fail.
constexpr std::int64_t kOtherLine = kUnseen * 3 / 4;  // An anchor is of the right kind only.
constexpr std::int64_t kOtherMma = kUnseen / 4;  // ptxas often gives an MMA a neighbour's line.
constexpr std::int64_t kSkipToOtherLanes = 2 * kUnseen;
constexpr std::int64_t kLost = 3 * kUnseen;  // The trace has a checkpoint that the path lacks.
constexpr std::int64_t kLongestRoute = 7 * kUnseen;
constexpr std::int64_t kSkip = 8 * kUnseen;
constexpr std::size_t kChoicesKept = 8;
constexpr std::size_t kPathsKept = 256;

Anchor anchor_of(const TracedEvent& event, const WarpTrace& trace) {
  if (event.kind == Event::operation) {
    const Unit unit = trace.operations[event.index].unit;
    if (unit == Unit::wgmma || unit == Unit::tensor_core) return Anchor::mma;
  }
  constexpr Anchor kAnchors[] = {
      Anchor::mbarrier_arrive, Anchor::mbarrier_wait, Anchor::barrier,
      Anchor::barrier,         Anchor::copy,          Anchor::operation_wait};
  return kAnchors[static_cast<int>(event.kind)];
}

void append(std::vector<Stretch>& stretches, Stretch next) {
  if (!stretches.empty() && stretches.back().first + stretches.back().count == next.first) {
    stretches.back().count += next.count;
  } else if (next.count > 0) {
    stretches.push_back(next);
  }
}

// A helper branches only for rare operands, so it is taken to fall through wherever it can.
void append_helper(std::vector<Stretch>& stretches, std::span<const Sass> code, uint32_t at) {
  for (;;) {
    append(stretches, {.first = at, .count = 1});
    const Sass& instruction = code[at];
    if (instruction.falls_through) {
      ++at;
    } else if (instruction.opcode() == "BRA" && !instruction.targets.empty() &&
               instruction.targets.front() > at) {
      at = instruction.targets.front();
    } else {
      return;
    }
  }
}

}  // namespace

PathFinder::PathFinder(std::span<const Sass> code, const Program& program)
    : code_(code),
      program_(program),
      checkpoints_(code, program),
      entry_(static_cast<uint32_t>(code.size())),
      routes_(code.size() + 1) {
  for (uint32_t i = 0; i < code.size(); ++i) {
    if (checkpoints_.is_checkpoint(i)) checkpoints_by_line_.emplace(code[i].ptx_line, i);
  }
}

std::shared_ptr<const Path> PathFinder::path_of(const WarpTrace& trace) {
  if (known_paths_.size() > kPathsKept) known_paths_.clear();
  const auto [known, is_new] = known_paths_.try_emplace(visits_of(trace));
  if (is_new)
    known->second = std::make_shared<const Path>(follow(known->first, choose(known->first)));
  return known->second;
}

std::vector<PathFinder::Visit> PathFinder::visits_of(const WarpTrace& trace) const {
  std::vector<Visit> visits;
  bool has_other_lanes = false;
  const auto add = [&](Anchor anchor, uint32_t op) {
    visits.push_back({.anchor = anchor,
                      .follows_other_lanes = std::exchange(has_other_lanes, false),
                      .ptx_line = program_.ops[op].ptx_line});
  };
  auto event = trace.events.begin();
  const auto add_events_before = [&](std::uint64_t step) {
    for (; event != trace.events.end() && event->step < step; ++event) {
      // bar.sync is one instruction but two ops, and one op may signal several barriers.
      const bool ends_sync =
          event->kind == Event::barrier_wait &&
          program_.ops[event->op].ptx_line == program_.ops[event->op - 1].ptx_line;
      const bool repeats = event != trace.events.begin() && event[-1].step == event->step;
      if (!ends_sync && !repeats) add(anchor_of(*event, trace), event->op);
      ++visits.back().events;
    }
  };
  std::uint64_t step = 0;
  LaneMask lanes = kAllLanes;
  for (const TracedRun& run : trace.path) {
    has_other_lanes |= (run.lanes & ~std::exchange(lanes, run.lanes)) != 0;
    for (auto op = std::ranges::lower_bound(checkpoints_.marking_ops, run.first_op);
         op != checkpoints_.marking_ops.end() && *op < run.first_op + run.ops; ++op) {
      add_events_before(step + (*op - run.first_op));
      add(Anchor::none, *op);
    }
    add_events_before(step += run.ops);
  }
  add(Anchor::exit, trace.path.back().first_op + trace.path.back().ops - 1);
  if (!trace.accesses.empty()) visits.back().last_access_line = trace.accesses.rbegin()->first;
  return visits;
}

PathFinder::Penalty PathFinder::penalty_for_passing(uint32_t instruction) const {
  if (!checkpoints_.is_checkpoint(instruction)) return 1;
  const bool may_do_nothing = code_[instruction].is_predicated ||
                              checkpoints_.anchors[instruction] == Anchor::mbarrier_wait;
  return may_do_nothing ? kMaybeUnseen : kUnseen;
}

// ptxas turns the guard of a kernel's last store into an exit before it.
bool PathFinder::exits_too_soon(uint32_t exit, const Visit& visit) const {
  for (uint32_t at = exit + 1; at < code_.size() && code_[at - 1].falls_through; ++at) {
    if (code_[at].ptx_line == visit.last_access_line) return true;
  }
  return false;
}

// Dijkstra's search, to every checkpoint that is near enough.
const std::vector<PathFinder::Route>& PathFinder::routes_from(uint32_t from) {
  std::optional<std::vector<Route>>& routes = routes_[from];
  if (routes) return *routes;
  using Step = std::tuple<Penalty, uint32_t, uint32_t>;  // The instruction, and the one before it.
  std::priority_queue<Step, std::vector<Step>, std::greater<>> frontier;
  const auto leave = [&](uint32_t at, uint32_t name, Penalty penalty) {
    if (penalty > kLongestRoute) return;
    if (code_[at].falls_through) frontier.emplace(penalty, at + 1, name);
    for (const uint32_t target : code_[at].targets) frontier.emplace(penalty, target, name);
  };
  // The start goes by the name of the entry, since a loop's route ends where it began.
  from == entry_ ? void(frontier.emplace(0, 0, entry_)) : leave(from, entry_, 0);

  std::vector<Route> found;
  constexpr uint32_t kUnreached = UINT32_MAX;
  std::vector<uint32_t> previous(code_.size(), kUnreached);
  while (!frontier.empty()) {
    const auto [penalty, at, before] = frontier.top();
    frontier.pop();
    if (previous[at] != kUnreached) continue;
    previous[at] = before;
    leave(at, at, penalty + penalty_for_passing(at));
    if (!checkpoints_.is_checkpoint(at)) continue;
    std::vector<uint32_t> steps;
    for (uint32_t step = at; step != entry_; step = previous[step]) steps.push_back(step);
    std::vector<Stretch> stretches;
    for (const uint32_t step : steps | std::views::reverse) {
      append(stretches, {.first = step, .count = 1});
      if (const auto helper = code_[step].helper) append_helper(stretches, code_, *helper);
    }
    found.push_back({.to = at, .penalty = penalty, .stretches = std::move(stretches)});
  }
  return routes.emplace(std::move(found));
}

void PathFinder::extend(const Scored& from, const Visit& visit, std::vector<Scored>& next) {
  const auto offer = [&](uint32_t at, Choice::Move move, Penalty penalty) {
    const Scored scored{.choice = {.at = at, .previous = from.choice.previous, .move = move},
                        .penalty = from.penalty + penalty};
    const auto rival =
        std::ranges::find(next, at, [](const Scored& each) { return each.choice.at; });
    if (rival == next.end()) return next.push_back(scored);
    if (scored.penalty < rival->penalty) *rival = scored;
  };
  offer(from.choice.at, Choice::Move::stay, kLost);
  for (const Route& route : routes_from(from.choice.at)) {
    if (checkpoints_.anchors[route.to] != visit.anchor) continue;
    const bool is_same_line = code_[route.to].ptx_line == visit.ptx_line ||
                              checkpoints_.retry_lines[route.to] == visit.ptx_line ||
                              visit.anchor == Anchor::exit;
    if (visit.last_access_line != 0 && exits_too_soon(route.to, visit)) {
      offer(route.to, Choice::Move::route, route.penalty + kUnseen);
      continue;
    }
    if (is_same_line || visit.anchor != Anchor::none)
      offer(route.to, Choice::Move::route,
            route.penalty + (is_same_line                  ? 0
                             : visit.anchor == Anchor::mma ? kOtherMma
                                                           : kOtherLine));
  }
  for (auto [each, end] = checkpoints_by_line_.equal_range(visit.ptx_line); each != end; ++each) {
    if (checkpoints_.anchors[each->second] == visit.anchor)
      offer(each->second, Choice::Move::skip,
            visit.follows_other_lanes ? kSkipToOtherLanes : kSkip);
  }
}

// Viterbi's algorithm, keeping only the best few choices after each visit.
std::vector<PathFinder::Choice> PathFinder::choose(std::span<const Visit> visits) {
  std::vector<Choice> all{{.at = entry_}};
  std::vector<Scored> kept{{.choice = all.front()}};
  std::vector<Scored> next;
  for (const Visit& visit : visits) {
    next.clear();
    for (const Scored& from : kept) extend(from, visit, next);
    std::ranges::stable_sort(next, {}, &Scored::penalty);
    kept.clear();
    for (Scored scored : next) {
      if (kept.size() == kChoicesKept || scored.penalty > next.front().penalty + kSkip) break;
      all.push_back(scored.choice);
      scored.choice.previous = static_cast<uint32_t>(all.size() - 1);  // For those that extend it.
      kept.push_back(scored);
    }
  }
  std::vector<Choice> best(visits.size());
  uint32_t place = kept.front().choice.previous;
  for (Choice& choice : best | std::views::reverse) place = (choice = all[place]).previous;
  return best;
}

std::vector<Stretch> PathFinder::stretches_between(uint32_t from, const Choice& to) {
  if (to.move == Choice::Move::stay) return {};
  if (to.move == Choice::Move::route)
    return std::ranges::find(routes_from(from), to.at, &Route::to)->stretches;
  // A skip finishes the block that it leaves, and starts the other one afresh.
  const std::vector<uint32_t>& starts = checkpoints_.block_starts;
  uint32_t end = from + 1;
  while (end < code_.size() && starts[end] == starts[from] && !checkpoints_.is_checkpoint(end))
    ++end;
  uint32_t begin = to.at;
  while (begin > starts[to.at] && !checkpoints_.is_checkpoint(begin - 1)) --begin;
  return {{.first = from + 1, .count = end - from - 1},
          {.first = begin, .count = to.at + 1 - begin}};
}

Path PathFinder::follow(std::span<const Visit> visits, std::span<const Choice> choices) {
  Path path{.stretches = {}, .events = {}, .checkpoints = visits.size()};
  std::uint64_t instructions = 0;
  // By line: the marks that the trace has and the path leaves out, and the other way round.
  std::map<int, std::uint64_t> left_out;
  std::map<int, std::uint64_t> passed;
  for (std::size_t i = 0; i < choices.size(); ++i) {
    for (const Stretch stretch :
         stretches_between(i == 0 ? entry_ : choices[i - 1].at, choices[i])) {
      append(path.stretches, stretch);
      instructions += stretch.count;
      for (uint32_t at = stretch.first; at < stretch.first + stretch.count; ++at) {
        if (checkpoints_.marks_block[at] && at != choices[i].at) ++passed[code_[at].ptx_line];
      }
    }
    const bool is_exact = choices[i].move != Choice::Move::stay;
    const bool is_skip = choices[i].move == Choice::Move::skip;
    path.lost += !is_exact || (is_skip && !visits[i].follows_other_lanes) ? 1 : 0;
    if (!is_exact && visits[i].anchor == Anchor::none) ++left_out[visits[i].ptx_line];
    path.events.insert(path.events.end(), visits[i].events,
                       {.instructions = instructions, .is_exact = is_exact});
  }
  // ptxas moves instructions across branches, so the path may meet a mark, but out of turn.
  for (const auto& [line, count] : left_out) path.lost -= std::min(count, passed[line]);
  return path;
}

}  // namespace sim::profile
