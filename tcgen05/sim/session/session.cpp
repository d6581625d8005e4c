#include "sim/session/session.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "sim/session/report.hpp"

namespace sim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Options, arch, sms, seed, pedantic, checks)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Place, file, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Suppression, rule, place)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InspectionPlan, place, visit, cta, dumps_tmem, dumps_shared,
                                   dumps_operands, folder, cells, shared_addresses)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProfilePlan, journal, card, megahertz, samples, wants_timeline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Session, options, command, journal, suppressions, inspection,
                                   ptx_folder, profile)

namespace {

constexpr const char* kVariable = "TCGEN05_SIM_SESSION";

}  // namespace

// CBOR, because a path need not be UTF-8.
void Session::publish(const std::string& path) const {
  std::ofstream file(path, std::ios::binary);
  nlohmann::json::to_cbor(nlohmann::json(*this), file);
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
  setenv(kVariable, path.c_str(), 1);
}

bool Session::is_published() { return std::getenv(kVariable) != nullptr; }

Session Session::from_environment() {
  const char* path = std::getenv(kVariable);
  std::ifstream file(path == nullptr ? "" : path, std::ios::binary);
  if (file) return nlohmann::json::from_cbor(file).get<Session>();
  std::fprintf(stderr,
               "tcgen05-sim: a process has lost %s or its file; pass that variable on with "
               "LD_PRELOAD, and let the process end before tcgen05-sim does\n",
               kVariable);
  std::_Exit(kExitUnsupported);
}

}  // namespace sim
