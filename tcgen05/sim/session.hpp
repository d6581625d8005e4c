#pragma once

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "sim/options.hpp"

namespace sim {

/// What the command tells the runtime in the simulated program, through the environment.
struct Session {
  static constexpr const char* kVariable = "TCGEN05_SIM_SESSION";

  Options options;
  std::filesystem::path journal;

  void put_in_environment() const {
    std::ostringstream text;
    text << options.arch << ' ' << options.sms << ' ' << options.seed << ' ' << options.pedantic
         << ' ' << journal;
    setenv(kVariable, text.str().c_str(), 1);
  }

  static Session from_environment() {
    Session session;
    if (const char* value = std::getenv(kVariable)) {
      Options& options = session.options;
      std::istringstream(value) >> options.arch >> options.sms >> options.seed >>
          options.pedantic >> session.journal;
    }
    return session;
  }
};

}  // namespace sim
