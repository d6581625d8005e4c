#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sim/findings/finding.hpp"
#include "sim/numerics/simd.hpp"
#include "sim/ptx/syntax.hpp"

namespace sim {

class Warp;
struct Op;
using ptx::Space;

/// What the lanes that ran an op do next.
enum class Flow : std::uint8_t {
  next,
  yield,  // Go on, after others have had a turn.
  block,  // Run this op again once a barrier or an allocation has changed.
  defer,  // Run this op again between rounds, when no other cluster is running.
  moved,  // The op has placed or retired the lanes itself.
};

/// An op's behaviour: a lambda of (Warp&, const Op&) that returns Flow or nothing.
/// std::function would do, but takes far longer to compile a thousand times.
class Action {
 public:
  template <class F>
  Action(const F& behaviour)  // NOLINT(google-explicit-constructor): a lambda is an action
      : Action(behaviour, &invoke<F>) {}

  /// The same, with the CPU's wide vector instructions where it has them.
  template <class F>
  static Action vectorized(const F& behaviour) {
    return {behaviour, has_wide_vectors() ? &invoke_wide<F> : &invoke<F>};
  }

  Flow operator()(Warp& warp, const Op& op) const { return call_(captures_, warp, op); }

 private:
  using Call = Flow (*)(const void*, Warp&, const Op&);

  template <class F>
  static constexpr bool kSteers = std::is_same_v<std::invoke_result_t<F, Warp&, const Op&>, Flow>;

  template <class F>
  Action(const F& behaviour, Call call) : call_(call) {
    static_assert(std::is_trivially_copyable_v<F> && sizeof(F) <= sizeof captures_);
    if constexpr (!std::is_empty_v<F>) std::memcpy(captures_, &behaviour, sizeof(F));
  }

  template <class F>
  static Flow invoke(const void* behaviour, Warp& warp, const Op& op) {
    if constexpr (kSteers<F>) {
      return (*static_cast<const F*>(behaviour))(warp, op);
    } else {
      (*static_cast<const F*>(behaviour))(warp, op);
      return Flow::next;
    }
  }

  template <class F>
  SIM_WIDE_VECTORS static Flow invoke_wide(const void* behaviour, Warp& warp, const Op& op) {
    return invoke<F>(behaviour, warp, op);
  }

  Call call_;
  alignas(8) std::byte captures_[88] = {};
};

/// An operand. A slot holds 32 bits for each lane, and wider values take several.
/// Immediates and special registers have slots too, so actions treat all operands alike.
struct Arg {
  std::uint32_t slot = 0;  // A virtual register, until assign_slots() has run.
  std::uint8_t slots = 1;
  bool written = false;
  bool read = false;
  bool fixed = false;  // Its slot is final from the start.
};

/// Which lanes must be at an op together.
enum class Convergence : std::uint8_t {
  none,
  warp,  // All, so none may have exited.
  live_lanes,
  member_mask,  // Those that its last operand names.
};

struct Op {
  Action action;
  std::vector<Arg> args{};
  std::optional<Arg> guard{};
  bool guard_negated = false;
  Convergence convergence = Convergence::none;
  bool falls_through = true;
  bool is_copy = false;     // A mov, which is removed if its two registers share a slot.
  bool keeps_type = false;  // A mov that is no bit cast.
  /// A mov that keeps the present value of a wgmma's accumulator, and is no mere renaming.
  bool is_snapshot = false;
  /// It may be issued while an earlier op of its unit has yet to write its result registers.
  bool accumulates_in_order = false;
  std::vector<std::uint32_t> targets{};
  std::function<std::string(Warp&, const Op&, int lane)>
      explain_wait{};  // For an op that can block.
  std::string_view mnemonic{};
  int ptx_line = 0;
  int source_line = -1;
};

/// A slot that a warp fills when it starts.
struct Constant {
  Arg arg;
  std::function<std::uint64_t(const Warp&, int lane)> value;
};

/// Bytes of a thread's local memory, or of the kernel's parameters.
struct Storage {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// A variable in shared or global memory, for reports.
struct NamedVariable {
  std::string_view name;
  Space space = Space::shared;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
};

/// A function's part of a thread's stack, which is its local memory.
struct Frame {
  std::uint32_t start = 0;  // The function's first op.
  Arg base{};               // The local address that its variables' offsets count from.
  Arg return_address{};
  std::vector<Storage> parameters{};
  std::vector<Storage> results{};
  std::uint32_t bytes = 0;
  std::uint64_t alignment = 16;
  /// Each function has slots of its own. A recursive one saves them below its frame's base.
  std::vector<Arg> registers{};
  std::uint32_t saved_bytes = 0;
};

/// What a pointer to a function holds.
inline std::uint64_t address_of(const ptx::Function& function) {
  return reinterpret_cast<std::uint64_t>(&function);
}

/// A decoded kernel, with every function that it calls.
struct Program {
  const ptx::Module* module = nullptr;
  const ptx::Function* entry = nullptr;
  std::vector<Op> ops{};
  std::vector<Constant> constants{};
  std::vector<ptx::SourceLine> source_lines{};
  std::map<std::uint64_t, Frame> frames{};  // By address_of(). Ops point into it.
  std::vector<Storage> parameters{};
  std::vector<NamedVariable> variables{};
  std::string_view dynamic_shared_name{};
  std::vector<std::string> refusals{};  // Why ops could not be decoded, should a warp reach one.
  std::uint32_t slot_count = 0;
  std::uint32_t parameter_bytes = 0;
  std::uint32_t local_bytes = 0;
  std::uint32_t static_shared_end = 0;
  std::uint32_t dynamic_shared_start = 0;

  /// The op's source lines, innermost first; its PTX line if the program was built without
  /// -lineinfo.
  [[nodiscard]] std::vector<Location> inline_stack(const Op& op) const;
};

}  // namespace sim
