#pragma once

#include <stdexcept>
#include <string>

namespace sim {

/// Something is wrong with an option, or with a file that the user gave.
class BadInput : public std::runtime_error {
 public:
  BadInput(const std::string& place, const std::string& cause)
      : std::runtime_error(place.empty() ? cause : place + ": " + cause) {}
};

}  // namespace sim
