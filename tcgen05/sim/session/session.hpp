#pragma once

#include <string>
#include <vector>

#include "sim/session/cards.hpp"
#include "sim/session/inspection_plan.hpp"
#include "sim/session/options.hpp"
#include "sim/session/suppressions.hpp"

namespace sim {

/// What the command tells the runtime in the simulated program. Its paths are absolute.
struct Session {
  Options options{};
  int command = 0;  // The process of tcgen05-sim.
  std::string journal{};
  std::vector<Suppression> suppressions{};
  InspectionPlan inspection{};
  std::string ptx_folder{};
  ProfilePlan profile{};

  /// Writes the file, and names it in the environment.
  void publish(const std::string& path) const;
  static bool is_published();
  /// Ends the program if there is none, since its findings would then go unheard.
  static Session from_environment();
};

}  // namespace sim
