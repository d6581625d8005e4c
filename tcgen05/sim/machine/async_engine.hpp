#pragma once

#include <cstdint>
#include <functional>
#include <list>

#include "sim/events/events.hpp"

namespace sim {

class Cluster;

/// A cluster's operations in flight. Each takes effect only when it completes, so a program that
/// skips a wait sees the old data. Except for bulk loads, a warp's operations on one unit complete
/// in order, and so do its loads and stores of tensor memory together.
class AsyncEngine {
 public:
  explicit AsyncEngine(Cluster& cluster) : cluster_(cluster) {}

  Operation issue(const Site& site, Unit unit, std::function<void(const Operation&)> effect);

  /// Completes a warp's operations on a unit, up to and including `last`.
  void finish(const Warp& warp, Unit unit, AsyncId last);

  /// Moves time on by one scheduler pass, and completes what is due.
  void tick();
  /// Moves time on to the next completion. False if nothing is in flight.
  bool skip_ahead();

  [[nodiscard]] bool idle() const { return pending_.empty(); }

 private:
  struct Pending {
    Operation operation;
    std::uint64_t due;
    std::function<void(const Operation&)> effect;
  };

  void complete_if(const std::function<bool(const Pending&)>& chosen);

  Cluster& cluster_;
  std::list<Pending> pending_;
  std::uint64_t now_ = 0;
  AsyncId last_id_ = 0;
};

}  // namespace sim
