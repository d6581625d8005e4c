#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "quantized_problem.hpp"

namespace fmha::host {

enum class DeviceChoice : std::uint8_t { automatic, gpu, sim };

/// An empty path is a file that was not given.
struct Command {
  std::string q;
  std::string k;
  std::string v;
  std::string sinks;
  std::string bias;
  std::string key_ranges;
  std::string indices;
  std::string out;
  std::string lse;
  std::string judge;
  std::string dout;
  std::array<std::string, 3> gradients;  // dq, dk and dv
  bool heads_first = false;
  bool check = false;
  DeviceChoice device = DeviceChoice::automatic;
  Type type = Type::bf16;
  std::optional<Format> format;  // Only for FP8.
  Arguments options;

  [[nodiscard]] std::array<std::string, 5> outputs() const {
    return {out, lse, gradients[0], gradients[1], gradients[2]};
  }
};

/// The command, or the exit code if there is nothing to run: help was asked for, or a word is
/// wrong.
std::variant<Command, int> parse_command_line(int argc, char** argv);

}  // namespace fmha::host
