#include <fmt/core.h>

#include <optional>

#include "sim/check/rules/rules.hpp"
#include "sim/memory/tensor_map.hpp"

// A tensor map is read for as long as a copy lasts, through a cache of its own; and its swizzle
// works on addresses, not on offsets.
namespace sim {
namespace {

class TensorMapUse final : public Observer {
 public:
  TensorMapUse(Cluster& cluster, Ordering& ordering) : cluster_(cluster), ordering_(ordering) {}

  [[nodiscard]] bool watches(Space space) const override { return space != Space::tensor; }

  void on_access(const Access& access) override {
    const bool is_map = access.view.role == Role::tensor_map;
    if (access.view.swizzle && access.view.role == Role::data)
      check_alignment(access, *access.view.swizzle);
    if (!is_map && (maps_.empty() || access.kind == Access::Kind::read)) return;
    for (const Range& range : access.ranges) {
      if (range.space != Space::global) continue;
      if (access.kind == Access::Kind::read) return use(maps_[range.begin], access);
      if (is_map) maps_.try_emplace(range.begin);
      for (auto map = maps_.upper_bound(range.begin - sizeof(TensorMap));
           map != maps_.end() && map->first < range.end; ++map)
        edit(map->second, access.site);
    }
  }

  // A wait for bulk groups also sees the warp's earlier loads past their maps.
  void on_sync(const Sync& sync) override {
    if (sync.kind == Sync::Kind::tensor_map_acquire && maps_.contains(sync.object))
      maps_[sync.object].unfenced_edit.reset();
    if (sync.kind != Sync::Kind::unit_wait ||
        sync.object != static_cast<std::uint64_t>(Unit::bulk_store))
      return;
    for (auto& [address, map] : maps_) {
      if (const auto own = map.uses.find(sync.site.warp);
          own != map.uses.end() && own->second.interval.is_on(Unit::bulk_load) &&
          !own->second.flush)
        own->second.flush = ordering_.now(*sync.site.warp);
    }
  }

 private:
  struct Use {
    Site site;
    Interval interval;
    std::optional<Epoch> flush{};
  };

  struct Map {
    std::map<const Warp*, Use> uses;  // The last of each warp.
    std::optional<Site> unfenced_edit;
  };

  void use(Map& map, const Access& access) {
    map.uses.insert_or_assign(access.site.warp,
                              Use{.site = access.site, .interval = ordering_.interval(access)});
    if (!map.unfenced_edit ||
        !cluster_.is_first("tensor-map-fence", access.site.op, map.unfenced_edit->op))
      return;
    cluster_.report(
        {.rule = "tensor-map-fence",
         .message = "a copy may find the old contents of an edited tensor map in its cache",
         .parties = {access.site.party(), map.unfenced_edit->party("edited the map")},
         .fix = "run fence.proxy.tensormap::generic.acquire on the map before the copy"});
  }

  void edit(Map& map, const Site& site) {
    const VectorClock& known = ordering_.clock(*site.warp);
    for (const auto& [warp, use] : std::exchange(map.uses, {})) {
      if (known.covers(use.interval.end()) || known.covers(use.flush.value_or(Epoch{})) ||
          !cluster_.is_first("tensor-map-race", site.op, use.site.op))
        continue;
      cluster_.report(
          {.rule = "tensor-map-race",
           .message = "a tensor map is overwritten while a copy may still read it",
           .parties = {site.party("overwrites it"), use.site.party("earlier, reads it")},
           .fix = "first wait for the copy, or have its thread run cp.async.bulk.commit_group and "
                  "wait_group.read 0"});
    }
    map.unfenced_edit = site;
  }

  // Boxes of a few rows may well be stacked into one tile.
  void check_alignment(const Access& access, const Swizzle& swizzle) {
    const Range& tile = access.ranges.front();
    const std::uint64_t period = std::uint64_t{swizzle.row_bytes} / swizzle.atom_bytes * 128;
    if (tile.begin % period == 0 || tile.end - tile.begin < period ||
        !cluster_.is_first("swizzle-alignment", access.site.op))
      return;
    cluster_.report({.rule = "swizzle-alignment",
                     .severity = Severity::warning,
                     .message = fmt::format("a tile with the {}-byte swizzle begins {} bytes into "
                                            "the pattern, at shared address {}",
                                            swizzle.row_bytes, tile.begin % period, tile.begin),
                     .parties = {access.site.party()},
                     .fix = fmt::format("align the tile to {} bytes", period)});
  }

  Cluster& cluster_;
  Ordering& ordering_;
  std::map<std::uint64_t, Map> maps_;  // Those in global memory, by address.
};

}  // namespace

std::unique_ptr<Observer> make_tensor_map_check(Cluster& cluster, Ordering& ordering) {
  return std::make_unique<TensorMapUse>(cluster, ordering);
}

}  // namespace sim
