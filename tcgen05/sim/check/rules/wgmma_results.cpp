#include "sim/check/rules/rules.hpp"

// The hardware stalls a use of a tcgen05.ld's registers until they are ready, but not of a wgmma's.
namespace sim {
namespace {

class WgmmaResults final : public Observer {
 public:
  explicit WgmmaResults(Cluster& cluster) : cluster_(cluster) {}

  void on_issue(const Operation& operation) override {
    if (operation.unit != Unit::wgmma) return;
    auto& issued = recent_[operation.site.warp];
    issued.push_back(operation);
    if (issued.size() > kRemembered) issued.pop_front();
  }

  void on_sync(const Sync& sync) override {
    if (sync.kind != Sync::Kind::register_use ||
        sync.object != static_cast<std::uint64_t>(Unit::wgmma))
      return;
    const auto& issued = recent_[sync.site.warp];
    const auto found = std::ranges::find(issued, sync.operation, &Operation::id);
    const Site& writer = found == issued.end() ? issued.front().site : found->site;
    if (!cluster_.is_first("wgmma-race", sync.site.op, writer.op)) return;
    cluster_.report(
        {.rule = "wgmma-race",
         .message = "an accumulator's registers are read before their wgmma is awaited, and so may "
                    "hold old sums",
         .parties = {sync.site.party("reads them"), writer.party("earlier, writes them")},
         .fix = "commit its group, and wait for that with wgmma.wait_group"});
  }

 private:
  static constexpr std::size_t kRemembered = 64;

  Cluster& cluster_;
  std::unordered_map<const Warp*, std::deque<Operation>> recent_;
};

}  // namespace

std::unique_ptr<Observer> make_wgmma_result_check(Cluster& cluster) {
  return std::make_unique<WgmmaResults>(cluster);
}

}  // namespace sim
