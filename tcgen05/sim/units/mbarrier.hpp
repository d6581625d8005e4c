#pragma once

#include <cstdint>
#include <string>

#include "sim/machine/memory_access.hpp"

namespace sim {

/// A handle to the mbarrier whose state is in eight bytes of shared memory.
class Mbarrier {
 public:
  static constexpr std::uint64_t kBytes = 8;

  explicit Mbarrier(const Target& target);
  Mbarrier(Warp& warp, const Op& op, int lane, const AddressOperand& operand)
      : Mbarrier(resolve(warp, op, lane, operand, kBytes, kBytes)) {}

  [[nodiscard]] Cta& owner() const { return *target_.cta; }
  /// The barrier at the same place in another CTA.
  [[nodiscard]] Mbarrier in(Cta& cta) const { return Mbarrier(target_.in(cta, kBytes)); }

  void init(const Site& site, std::uint32_t count) const;
  void invalidate(const Site& site) const;
  /// Makes later phases expect fewer arrivals.
  void drop(std::uint32_t count) const;
  /// Makes this phase expect one more arrival.
  void expect_arrival() const;
  void expect_bytes(std::uint32_t bytes) const;
  /// `operation` is the asynchronous operation that signals, or 0 if the thread itself does.
  void arrive(const Site& site, std::uint32_t count, AsyncId operation,
              MemoryOrder order = {}) const;
  /// A tcgen05.commit's arrival. On an invalidated barrier it does nothing, and is left to the
  /// checks.
  void commit(const Site& site, AsyncId operation) const;
  void complete_bytes(const Site& site, std::uint32_t bytes, AsyncId operation,
                      MemoryOrder order = {}) const;

  /// The parity of the phase in progress.
  [[nodiscard]] std::uint32_t parity() const;
  /// The arrivals that the phase in progress still needs.
  [[nodiscard]] std::uint32_t pending() const;
  void note_wait(const Site& site, MemoryOrder order) const {
    notify(site, Sync::Kind::mbarrier_wait, 0, order);
  }
  /// What the phase in progress still lacks.
  [[nodiscard]] std::string describe() const;

 private:
  struct State;

  [[nodiscard]] Cta::MbarrierDebugInfo& debug_info() const;
  [[nodiscard]] State load() const;
  void store(State state) const;
  void store_and_advance(State state, const Site& site, AsyncId operation) const;
  void notify(const Site& site, Sync::Kind kind, AsyncId operation, MemoryOrder order = {}) const;

  Target target_;
};

}  // namespace sim
