#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "sim/profile/checkpoints.hpp"
#include "sim/trace/trace.hpp"

namespace sim::profile {

/// Instructions that run one after another.
struct Stretch {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
};

/// A warp's way through the machine code.
struct Path {
  struct Place {
    std::uint64_t instructions = 0;  // Of the path, up to and including the event's own.
    bool is_exact = false;           // Otherwise it has none, and follows the event before it.
  };

  std::vector<Stretch> stretches;
  std::vector<Place> events;
  std::uint64_t checkpoints = 0;  // That the trace says the warp passed,
  std::uint64_t lost = 0;         // and those of them that the path does not reach.
};

/// Finds the path through the machine code that best agrees with a trace of PTX: the one that
/// meets the trace's checkpoints in order, and passes the fewest others.
class PathFinder {
 public:
  PathFinder(std::span<const Sass> code, const Program& program);

  std::shared_ptr<const Path> path_of(const WarpTrace& trace);

 private:
  using Penalty = std::int64_t;

  /// A checkpoint as a trace shows it.
  struct Visit {
    Anchor anchor = Anchor::none;
    bool follows_other_lanes = false;  // They have diverged, so no branch leads from them to it.
    int ptx_line = 0;
    std::uint32_t events = 0;  // How many happen at it, or between it and the next.
    int last_access_line = 0;  // At the exit: the warp's load or store that is furthest on.

    friend auto operator<=>(const Visit&, const Visit&) = default;
  };

  struct Route {
    std::uint32_t to = 0;
    Penalty penalty = 0;
    std::vector<Stretch> stretches{};  // Up to and including `to`.
  };

  /// The best way to stand at a checkpoint, after some of the visits.
  struct Choice {
    // To skip is to go where no branch leads, and to stay is to leave a visit out.
    enum class Move : std::uint8_t { route, skip, stay };

    std::uint32_t at = 0;
    std::uint32_t previous = 0;  // Its place among all choices.
    Move move = Move::stay;
  };
  struct Scored {
    Choice choice;
    Penalty penalty = 0;
  };

  [[nodiscard]] std::vector<Visit> visits_of(const WarpTrace& trace) const;
  [[nodiscard]] Penalty penalty_for_passing(std::uint32_t instruction) const;
  [[nodiscard]] bool exits_too_soon(std::uint32_t exit, const Visit& visit) const;
  const std::vector<Route>& routes_from(std::uint32_t from);
  void extend(const Scored& from, const Visit& visit, std::vector<Scored>& next);
  std::vector<Choice> choose(std::span<const Visit> visits);
  std::vector<Stretch> stretches_between(std::uint32_t from, const Choice& to);
  Path follow(std::span<const Visit> visits, std::span<const Choice> choices);

  std::span<const Sass> code_;
  const Program& program_;
  Checkpoints checkpoints_;
  std::uint32_t entry_;  // Stands before the first instruction.
  std::multimap<int, std::uint32_t> checkpoints_by_line_;
  std::vector<std::optional<std::vector<Route>>> routes_;
  std::map<std::vector<Visit>, std::shared_ptr<const Path>> known_paths_;
};

}  // namespace sim::profile
