#include "sim/machine/hang.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace sim {

Finding describe_hang(Cluster& cluster, std::string_view cause) {
  Finding finding{.rule = "hang", .message = std::string(cause)};
  for (Cta& cta : cluster.ctas()) {
    std::vector<int> exited;
    for (Warp& warp : cta.warps()) {
      if (warp.live() == 0) exited.push_back(warp.index());
      for (const Warp::Path& path : warp.paths()) {
        const Op& op = cluster.program().ops[path.pc];
        std::string wait = "running";
        if (path.state == Warp::Path::State::converging) {
          wait = "waits for other lanes of its warp, which must run this instruction together";
        } else if (path.state == Warp::Path::State::blocked) {
          wait = op.explain_wait(warp, op, first_lane(path.lanes));
        }
        finding.parties.push_back(Site{.warp = &warp, .op = &op, .lanes = path.lanes}.party(wait));
      }
    }
    if (!exited.empty()) {
      finding.message += fmt::format("; in CTA ({}), these warps have exited: {}",
                                     fmt::join(cta.index(), ", "), fmt::join(exited, ", "));
    }
  }
  return finding;
}

}  // namespace sim
