#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/findings/finding.hpp"
#include "sim/memory/swizzle.hpp"
#include "sim/program/lanes.hpp"
#include "sim/program/program.hpp"

// The events that the machine sends to its observers.
namespace sim {

class Cluster;
class Cta;
struct Factors;

/// Which threads ran which instruction, by value, so that a record can outlive its cluster.
struct SavedSite {
  const Program* program = nullptr;
  ptx::Extents cta{};
  std::uint32_t op = 0;  // An index into the program's ops.
  LaneMask lanes = 0;
  int warp = 0;

  /// Names the threads and the instruction, followed by `role`, with the inline stack.
  [[nodiscard]] Party party(const std::string& role = {}) const;
};

/// The same, while the warp exists.
struct Site {
  Warp* warp = nullptr;
  const Op* op = nullptr;
  LaneMask lanes = 0;

  /// The CTA's rank in its cluster.
  [[nodiscard]] int cta() const;
  [[nodiscard]] SavedSite saved() const;
  [[nodiscard]] Party party(const std::string& role = {}) const { return saved().party(role); }
};

/// The scopes of the PTX memory model. With one GPU, `.sys` is `.gpu`.
enum class Scope : std::uint8_t { cta, cluster, gpu };

/// An instruction's memory semantics.
struct MemoryOrder {
  bool is_strong = false;  // Volatile, relaxed or stronger: other threads may poll the location.
  bool acquires = false;
  bool releases = false;
  Scope scope = Scope::gpu;

  static constexpr MemoryOrder relaxed(Scope scope) { return {.is_strong = true, .scope = scope}; }
  static constexpr MemoryOrder acquire(Scope scope) {
    return {.is_strong = true, .acquires = true, .scope = scope};
  }
  static constexpr MemoryOrder release(Scope scope) {
    return {.is_strong = true, .releases = true, .scope = scope};
  }
};

/// Bytes of a memory, or a rectangle of tensor-memory cells, whose `begin` and `end` are columns.
struct Range {
  Space space = Space::global;
  int cta = 0;  // The rank of the CTA that owns the shared or tensor memory.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  int lane_begin = 0;
  int lane_end = 0;
  /// The lanes of the warp that each touch all of it; 0 if the warp or a unit does so as a whole.
  LaneMask threads = 0;
  bool unchanged = false;  // A store to shared memory wrote what was there already.
  const std::byte* values =
      nullptr;  // What a store writes, or an atomic finds. Valid only during the event.
};

inline Range cell_range(int cta, int lane, int lanes, std::uint64_t column, int columns) {
  return {.space = Space::tensor,
          .cta = cta,
          .begin = column,
          .end = column + columns,
          .lane_begin = lane,
          .lane_end = lane + lanes};
}

enum class Proxy : std::uint8_t { generic, async, tensor };

/// Counts a cluster's asynchronous operations from 1; 0 is none.
using AsyncId = std::uint32_t;

/// The queue that an asynchronous operation goes through.
enum class Unit : std::uint8_t {
  bulk_load,   // Completes on an mbarrier, in any order.
  bulk_store,  // In bulk groups.
  copy,        // cp.async
  wgmma,
  tensor_core,  // tcgen05.mma, cp, shift and commit
  tmem_load,
  tmem_store,
};
inline constexpr int kUnitCount = 7;

/// What the instruction uses the bytes or cells as.
enum class Role : std::uint8_t {
  data,
  barrier_init,
  tensor_map,
  operand,     // An MMA's A or B.
  side_input,  // Its scales or its sparsity metadata.
  accumulator,
  copied,       // By tcgen05.cp.
  copied_rows,  // By its 4x256b shape.
  shifted,
  freed,
};

/// Where a load of global memory may find its data.
enum class Caching : std::uint8_t {
  l1,
  l2,            // .cg, .cv, and every strong load.
  non_coherent,  // .nc, which promises that the data is constant while the kernel runs.
};

/// How an instruction views what it touches.
struct View {
  Role role = Role::data;
  bool is_strong = false;    // Atomic or volatile, so it does not race with another such,
  Scope scope = Scope::gpu;  // if both are within this scope.
  Caching caching = Caching::l1;
  std::optional<Swizzle> swizzle{};  // Of a tile in shared memory.
  int element_bits = 0;              // Of an MMA's matrix.
  std::uint64_t accumulator = 0;     // Equal for MMAs of one shape into one address.
};

/// An asynchronous operation reports its accesses when it is issued; they last until it completes.
struct Access {
  enum class Kind : std::uint8_t { read, write, update };

  Site site;
  Kind kind = Kind::read;
  Proxy proxy = Proxy::generic;
  std::span<const Range> ranges;
  AsyncId operation = 0;
  View view{};
};

struct Operation {
  Site site;
  Unit unit = Unit::bulk_load;
  AsyncId id = 0;
};

struct Sync {
  enum class Kind : std::uint8_t {
    mbarrier_init,
    mbarrier_inval,
    mbarrier_arrive,
    mbarrier_complete_bytes,
    mbarrier_phase_end,
    mbarrier_wait,
    barrier_arrive,
    barrier_phase_end,
    barrier_wait,
    warp_sync,
    flag_read,  // A flag is any location that threads access with strong operations.
    flag_write,
    flag_update,  // The write of an atomic.
    unit_wait,
    bulk_write_wait,  // Follows the unit_wait of a cp.async.bulk.wait_group that is not `.read`.
    register_use,     // Of an asynchronous operation's result, with no wait before it.
    grid_wait,
    launch_dependents,
    fence,
    mbarrier_init_fence,
    shared_proxy_fence,
    global_proxy_fence,
    tensor_map_release,
    tensor_map_acquire,
    fence_before_thread_sync,
    fence_after_thread_sync,
    exit,
  };

  /// The number of the cluster's barrier, after a CTA's 16.
  static constexpr std::uint32_t kClusterBarrier = 16;

  Site site;
  Kind kind = Kind::exit;
  int cta = 0;  // The barrier's owner.
  /// An mbarrier's or a tensor map's address, a barrier's number, or a Unit.
  std::uint64_t object = 0;
  AsyncId operation = 0;  // The operation that signals, or the last one awaited.
  /// An mbarrier's completed phases; the threads that a barrier expects, or 0 for all.
  std::uint32_t count = 0;
  Warp* issuer = nullptr;  // Of the operations awaited.
  MemoryOrder order{};
  std::span<const Range> flags{};  // Valid only during the event.
};

struct TmemRequest {
  enum class Kind : std::uint8_t { alloc, dealloc, relinquish };

  Site site;
  Kind kind = Kind::alloc;
  std::uint32_t column = 0;
  std::uint32_t count = 0;
  bool is_paired = false;
  bool is_exclusive = false;
};

/// The operands of one CTA's share of an MMA, or one warp's share of a wgmma, as it completes.
struct Product {
  Operation operation;
  int cta;
  const Factors& a;
  const Factors& b;
  int m;
  int n;
  int a_depth;  // Half of B's, if A is sparse.
  int b_depth;
};

/// Hears one cluster's events, on that cluster's thread.
class Observer {
 public:
  Observer() = default;
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  virtual ~Observer() = default;

  /// Listing accesses costs time, so the machine does it only for the spaces that someone watches.
  [[nodiscard]] virtual bool watches(Space /*space*/) const { return false; }

  virtual void on_access(const Access& /*access*/) {}
  virtual void on_issue(const Operation& /*operation*/) {}
  virtual void on_completion(const Operation& /*operation*/) {}
  virtual void on_product(const Product& /*product*/) {}
  virtual void on_sync(const Sync& /*sync*/) {}
  virtual void on_tmem_request(const TmemRequest& /*request*/) {}
  virtual void on_cta_exit(const Cta& /*cta*/) {}
  /// A warp has run one of the launch's breakpoints.
  virtual void on_breakpoint(const Site& /*site*/) {}
  /// Lanes are about to run an op, or to skip it by its guard. Sent only for a warp whose
  /// `step_observers` is above 0, and again each time that a blocked op is retried.
  virtual void on_step(const Site& /*site*/) {}
};

using Observers = std::vector<std::unique_ptr<Observer>>;

/// Follows a whole launch, through observers that it gives to each cluster.
class LaunchObserver {
 public:
  LaunchObserver() = default;
  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;
  virtual ~LaunchObserver() = default;

  /// Called as a cluster starts, on its thread. Events reach the observers in this order.
  virtual Observers observe(Cluster& cluster) = 0;
  /// No cluster is running, so what their observers have collected can be merged.
  virtual void on_round_end() {}
};

}  // namespace sim
