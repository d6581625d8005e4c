#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sim/findings/finding.hpp"
#include "sim/memory/swizzle.hpp"
#include "sim/program/lanes.hpp"
#include "sim/program/program.hpp"

// What the machine tells its observers. Each cluster has observers of its own, on its own thread.
namespace sim {

class Cta;
struct Factors;

/// Who did something, and where in the program.
struct Site {
  Warp* warp = nullptr;
  const Op* op = nullptr;
  LaneMask lanes = 0;

  [[nodiscard]] int cta() const;
  /// Names the threads and the instruction, followed by `role`, with the inline stack.
  [[nodiscard]] Party party(const std::string& role = {}) const;
};

/// Bytes of a memory, or a rectangle of tensor-memory cells, whose `begin` and `end` are columns.
struct Range {
  Space space = Space::global;
  int cta = 0;  // The rank of the CTA that owns the shared or tensor memory.
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  int lane_begin = 0;
  int lane_end = 0;
  int thread = kSeveralThreads;  // Within its warp.
  bool unchanged = false;        // A store wrote what was there already.

  static constexpr int kSeveralThreads = -1;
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

/// What the bytes or cells are to the instruction.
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

/// How an instruction views what it touches.
struct View {
  Role role = Role::data;
  bool is_strong = false;            // Atomic or volatile, so it does not race with another such.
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
    mbarrier_arrive,
    mbarrier_complete_bytes,
    mbarrier_phase_end,
    mbarrier_wait,
    barrier_arrive,
    barrier_phase_end,
    barrier_wait,
    flag_write,  // A strong access, by which threads can hand over by themselves.
    flag_read,
    unit_wait,
    register_use,  // Of a result that is owed and has not been awaited.
    grid_wait,
    cluster_fence,  // Or a wider one; also a release at such a scope.
    proxy_fence,
    tensor_map_fence,
    fence_before_thread_sync,
    fence_after_thread_sync,
    exit,
  };

  /// The number of the cluster's barrier, after a CTA's 16.
  static constexpr std::uint32_t kClusterBarrier = 16;

  Site site;
  Kind kind = Kind::exit;
  int cta = 0;  // The barrier's owner.
  /// An mbarrier's address, a barrier's number, a Unit, a tensor map's address, or a set of flags,
  /// each of which is hashed to a bit.
  std::uint64_t object = 0;
  AsyncId operation = 0;  // The operation that signals, or the last one awaited.
  /// An mbarrier's completed phases; the threads that a barrier expects, or 0 for all.
  std::uint32_t count = 0;
  Warp* issuer = nullptr;  // Of the operations awaited.
};

struct TmemRequest {
  enum class Kind : std::uint8_t { alloc, dealloc, relinquish };

  Site site;
  Kind kind = Kind::alloc;
  std::uint32_t column = 0;
  std::uint32_t count = 0;
  bool is_paired = false;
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
};

}  // namespace sim
