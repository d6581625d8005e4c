#include "sim/machine/special_registers.hpp"

#include <map>

#include "sim/machine/cluster.hpp"

namespace sim {
namespace {

using Vector = Extents (*)(const Warp&, int);
using Scalar = std::uint64_t (*)(const Warp&, int);

const Launch& launch_of(const Warp& warp) { return warp.cluster().launch(); }

std::uint64_t allocated_shared_bytes(const Warp& warp) {
  constexpr std::uint64_t kUnit = 128;
  const Launch& launch = launch_of(warp);
  return round_up(launch.program->dynamic_shared_start + launch.dynamic_shared_bytes, kUnit);
}

Vector find_vector(std::string_view name) {
  static const std::map<std::string_view, Vector> known{
      {"%tid",
       [](const Warp& w, int lane) {
         return coordinate(w.index() * kWarpLanes + lane, launch_of(w).block);
       }},
      {"%ntid", [](const Warp& w, int) { return launch_of(w).block; }},
      {"%ctaid", [](const Warp& w, int) { return w.cta().index(); }},
      {"%nctaid", [](const Warp& w, int) { return launch_of(w).grid; }},
      {"%clusterid",
       [](const Warp& w, int) { return coordinate(w.cluster().index(), launch_of(w).clusters()); }},
      {"%nclusterid", [](const Warp& w, int) { return launch_of(w).clusters(); }},
      {"%cluster_ctaid",
       [](const Warp& w, int) { return coordinate(w.cta().rank(), launch_of(w).cluster); }},
      {"%cluster_nctaid", [](const Warp& w, int) { return launch_of(w).cluster; }},
  };
  const auto found = known.find(name);
  return found == known.end() ? nullptr : found->second;
}

Scalar find_scalar(std::string_view name) {
  using U = std::uint64_t;
  static const std::map<std::string_view, Scalar> known{
      {"WARP_SZ", [](const Warp&, int) -> U { return kWarpLanes; }},
      {"%laneid", [](const Warp&, int lane) -> U { return lane; }},
      {"%warpid", [](const Warp& w, int) -> U { return w.index(); }},
      {"%nwarpid", [](const Warp&, int) -> U { return 64; }},
      {"%smid",
       [](const Warp& w, int) -> U {
         return (w.cluster().index() * volume(launch_of(w).cluster) + w.cta().rank()) %
                launch_of(w).options.sms;
       }},
      // These point to a cooperative launch's workspace.
      {"%envreg1", [](const Warp& w, int) -> U { return launch_of(w).grid_workspace >> 32; }},
      {"%envreg2",
       [](const Warp& w, int) -> U { return launch_of(w).grid_workspace & UINT32_MAX; }},
      {"%nsmid", [](const Warp& w, int) -> U { return launch_of(w).options.sms; }},
      {"%cluster_ctarank", [](const Warp& w, int) -> U { return w.cta().rank(); }},
      {"%cluster_nctarank", [](const Warp& w, int) -> U { return volume(launch_of(w).cluster); }},
      {"%lanemask_eq", [](const Warp&, int lane) -> U { return lane_bit(lane); }},
      {"%lanemask_lt", [](const Warp&, int lane) -> U { return lane_bit(lane) - 1; }},
      {"%lanemask_le",
       [](const Warp&, int lane) -> U { return (lane_bit(lane) - 1) | lane_bit(lane); }},
      {"%lanemask_gt", [](const Warp&, int lane) -> U { return kAllLanes << lane << 1; }},
      {"%lanemask_ge", [](const Warp&, int lane) -> U { return kAllLanes << lane; }},
      {"%gridid", [](const Warp& w, int) -> U { return launch_of(w).id; }},
      {"%aggr_smem_size", [](const Warp& w, int) -> U { return allocated_shared_bytes(w); }},
      {"%total_smem_size",
       [](const Warp& w, int) -> U { return allocated_shared_bytes(w) - kReservedSharedBytes; }},
      {"%dynamic_smem_size",
       [](const Warp& w, int) -> U { return launch_of(w).dynamic_shared_bytes; }},
  };
  const auto found = known.find(name);
  return found == known.end() ? nullptr : found->second;
}

}  // namespace

std::function<std::uint64_t(const Warp&, int)> special_register(std::string_view name,
                                                                const ptx::Module& module) {
  // Cooperative groups keep tiles of several warps in the reserved shared memory, which is not
  // modelled. Only a debug build asks where that is without going on to use it.
  if (name == "%reserved_smem_offset_1" && module.is_debug)
    return [](const Warp& warp, int) { return std::uint64_t{1} * warp.cta().rank() << kRankShift; };
  if (name.size() < 3 || name[name.size() - 2] != '.') return find_scalar(name);
  const Vector vector = find_vector(name.substr(0, name.size() - 2));
  const std::size_t axis = std::string_view("xyz").find(name.back());
  if (vector == nullptr || axis == std::string_view::npos) return nullptr;
  return [=](const Warp& warp, int lane) { return vector(warp, lane)[axis]; };
}

}  // namespace sim
