#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/session/session.hpp"

namespace sim {

struct Command {
  Session session;
  std::string json_path;
  std::string profile_path;
  std::string trace_path;
  std::vector<std::string> suppression_paths;
  bool prefer_gpu = false;
  bool is_strict = false;
  std::string launch_path;
  std::vector<std::string> program;
};

/// Nothing, if only help was asked for. Throws if the command line is wrong.
std::optional<Command> parse_command_line(int argc, char** argv);

}  // namespace sim
