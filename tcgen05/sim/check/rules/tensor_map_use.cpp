#include <fmt/core.h>

#include <optional>

#include "sim/check/rules/rules.hpp"
#include "sim/memory/tensor_map.hpp"

// A copy may read its tensor map at any time until it completes. Its swizzle works on addresses,
// and not on offsets within the tile.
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
      for (auto map = maps_.upper_bound(range.begin - TensorMap::kBytes);
           map != maps_.end() && map->first < range.end; ++map)
        edit(map->second, access.site);
    }
  }

  // CUTLASS relies on a wait for bulk groups to show that the warp's loads have read their maps.
  void on_sync(const Sync& sync) override {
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
  };

  void use(Map& map, const Access& access) {
    map.uses.insert_or_assign(access.site.warp,
                              Use{.site = access.site, .interval = ordering_.interval(access)});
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
  }

  // A box smaller than the pattern is left alone, since several are often stacked into one tile.
  void check_alignment(const Access& access, const Swizzle& swizzle) {
    const Range& tile = access.ranges.front();
    const std::uint64_t period = std::uint64_t{swizzle.row_bytes} / swizzle.atom_bytes * 128;
    if (tile.begin % period == 0 || tile.end - tile.begin < period ||
        !cluster_.is_first("swizzle-alignment", access.site.op))
      return;
    cluster_.report({.rule = "swizzle-alignment",
                     .severity = Severity::note,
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
