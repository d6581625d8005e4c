#include "sim/check/order/ordering.hpp"

// The release and acquire patterns of the PTX memory model: a strong read takes in the clock of
// the strong write that it observes, and an atomic passes earlier writers' clocks on.
namespace sim {
namespace {

std::uint64_t key_of(const Range& flag, std::uint64_t address) {
  return (static_cast<std::uint64_t>(flag.cta) << kRankShift) + address;
}

}  // namespace

void Ordering::read_flags(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  const void* last = nullptr;  // Lanes often read flags that one instruction wrote.
  GridClock received;
  std::uint32_t earlier_launch = 0;
  for (const Range& flag : sync.flags) {
    if (flag.space == Space::shared) {
      shared_flags_.for_each(
          key_of(flag, flag.begin), key_of(flag, flag.end), [&](auto, const SharedFlag& signal) {
            if (std::exchange(last, signal.clock.get()) == signal.clock.get()) return;
            const bool crosses_ctas = (signal.writer_ctas >> sync.site.cta() & 1) == 0;
            receive(sync.site,
                    [&](VectorClock& clock) { clock.join(*signal.clock, crosses_ctas); });
          });
    } else if (flag.space == Space::global) {
      global_flags_.of_this_launch.for_each(
          flag.begin, flag.end, [&](auto, const GridClock& signal) { received.join(signal); });
      const auto earlier = global_flags_.of_earlier_launches.find(flag.begin);
      if (earlier != global_flags_.of_earlier_launches.end())
        earlier_launch = std::max(earlier_launch, earlier->second);
    }
  }
  if (received != GridClock{}) {
    receive(sync.site, [&](VectorClock& clock) {
      clock.received.join(received);
      if (const VectorClock* own = received.find(cluster_.index())) clock.join(*own, true);
    });
  }
  if (earlier_launch != 0) change(warp).learn({.agent = kEarlierLaunches, .clock = earlier_launch});
  acquire(warp, sync.order);
}

// With no fence before it, a write publishes nothing. The exception is a store to shared memory,
// since an SM performs those in order; relying on that is then only a warning.
void Ordering::write_flags(const Sync& sync) {
  const Warp& warp = *sync.site.warp;
  const bool is_store = sync.kind == Sync::Kind::flag_write;
  release(warp, sync.order);
  if (sync.order.releases) change(warp).has_fence = true;
  state(warp).has_signalled = true;
  if (!is_store && !clock(warp).has_fence) return;

  Snapshot sent;
  const auto local_signal = [&] {
    if (sent) return sent;
    VectorClock own = clock(warp);
    publish(warp, sync.site.lanes).add_to(own, false);
    return sent = std::make_shared<const VectorClock>(std::move(own));
  };
  const auto grid_signal = [&] {
    VectorClock own = *local_signal();
    GridClock all = std::exchange(own.received, {});
    own.acquired = own.proxy_fenced = {};
    all.join({cluster_.index(), volume(cluster_.launch().clusters()),
              std::make_shared<const VectorClock>(std::move(own))});
    return all;
  };

  std::optional<GridClock> to_grid;
  for (const Range& flag : sync.flags) {
    if (flag.space == Space::shared) {
      if (is_store) shared_flags_.erase(key_of(flag, flag.begin), key_of(flag, flag.end));
      SharedFlag& signal = shared_flags_.at(key_of(flag, flag.begin), key_of(flag, flag.end));
      signal.writer_ctas |= 1U << sync.site.cta();
      if (signal.clock && !local_signal()->includes(*signal.clock)) {
        VectorClock both = *signal.clock;
        both.join(*local_signal());
        signal.clock = std::make_shared<const VectorClock>(std::move(both));
      } else {
        signal.clock = local_signal();
      }
    } else if (flag.space == Space::global) {
      if (is_store) {
        global_flags_.of_this_launch.erase(flag.begin, flag.end);
        global_flags_.of_earlier_launches.erase(flag.begin);
      }
      if (!clock(warp).has_fence) continue;
      if (!to_grid) to_grid = grid_signal();
      global_flags_.of_this_launch.at(flag.begin, flag.end).join(*to_grid);
    }
  }
}

}  // namespace sim
