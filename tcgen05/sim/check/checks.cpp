#include "sim/check/checks.hpp"

namespace sim {

std::vector<std::unique_ptr<Observer>> make_checks(Cluster& cluster) {
  std::vector<std::unique_ptr<Observer>> checks;
  checks.push_back(make_tmem_ownership_check(cluster));
  return checks;
}

}  // namespace sim
