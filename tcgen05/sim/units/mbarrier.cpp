#include "sim/units/mbarrier.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

constexpr std::int64_t kMaxCount = (1 << 20) - 1;
constexpr unsigned kValid = 2;  // The tag of an initialised mbarrier; not 0 or all ones.

[[noreturn]] void misuse(const std::string& message) { throw Fault("mbarrier-misuse", message); }

std::int64_t checked_bytes(std::int64_t bytes) {
  if (bytes > kMaxCount || bytes < -kMaxCount)
    misuse(fmt::format("an mbarrier's byte count of {} is beyond 2^20 - 1", bytes));
  return bytes;
}

}  // namespace

struct Mbarrier::State {
  std::uint64_t expected : 20;
  std::uint64_t pending : 20;
  std::int64_t bytes : 21;
  std::uint64_t parity : 1;
  std::uint64_t tag : 2;
};

Mbarrier::Mbarrier(const Target& target) : target_(target) {
  if (target.space != Space::shared) misuse("an mbarrier must be in shared memory");
}

Mbarrier::State Mbarrier::load() const {
  State state{};
  std::memcpy(&state, target_.data, kBytes);
  if (state.tag != kValid)
    misuse(fmt::format("the mbarrier at shared address {} is not initialised", target_.address));
  return state;
}

void Mbarrier::store(State state) const {
  static_assert(sizeof state == kBytes);
  std::memcpy(target_.data, &state, kBytes);
}

Cta::MbarrierDebugInfo& Mbarrier::debug_info() const { return owner().mbarriers[target_.address]; }

void Mbarrier::notify(const Site& site, Sync::Kind kind, AsyncId operation,
                      MemoryOrder order) const {
  owner().cluster().notify(&Observer::on_sync, Sync{.site = site,
                                                    .kind = kind,
                                                    .cta = owner().rank(),
                                                    .object = target_.address,
                                                    .operation = operation,
                                                    .count = debug_info().phases,
                                                    .order = order});
}

void Mbarrier::store_and_advance(State state, const Site& site, AsyncId operation) const {
  owner().cluster().note_progress();
  if (state.pending == 0 && state.bytes == 0) {
    state.pending = state.expected;
    state.parity ^= 1;
    notify(site, Sync::Kind::mbarrier_phase_end, operation);
    ++debug_info().phases;
    owner().cluster().wake();
  }
  store(state);
}

void Mbarrier::init(const Site& site, std::uint32_t count) const {
  if (count == 0 || count > kMaxCount)
    misuse(fmt::format("an mbarrier's count is {} but must be from 1 to 2^20 - 1", count));
  store({.expected = count, .pending = count, .bytes = 0, .parity = 0, .tag = kValid});
  debug_info() = {.init = site};
  AccessLog(site, Access::Kind::write)
      .as({.role = Role::barrier_init})
      .add(target_.range(kBytes))
      .publish();
  notify(site, Sync::Kind::mbarrier_init, 0);
  owner().cluster().wake();
}

void Mbarrier::invalidate(const Site& site) const {
  std::fill_n(target_.data, kBytes, kPoison);
  notify(site, Sync::Kind::mbarrier_inval, 0);
}

void Mbarrier::drop(std::uint32_t count) const {
  State state = load();
  state.expected -= count;
  store(state);
}

void Mbarrier::expect_arrival() const {
  State state = load();
  ++state.pending;
  store(state);
}

void Mbarrier::expect_bytes(std::uint32_t bytes) const {
  State state = load();
  state.bytes = checked_bytes(std::int64_t{state.bytes} + bytes);
  store(state);
}

void Mbarrier::arrive(const Site& site, std::uint32_t count, AsyncId operation,
                      MemoryOrder order) const {
  State state = load();
  if (count > state.pending)
    misuse(fmt::format("{} more arrivals are too many: {}", count, describe()));
  state.pending -= count;
  notify(site, Sync::Kind::mbarrier_arrive, operation, order);
  store_and_advance(state, site, operation);
}

void Mbarrier::commit(const Site& site, AsyncId operation) const {
  const bool is_invalidated = debug_info().init.op != nullptr &&
                              std::count(target_.data, target_.data + kBytes, kPoison) == kBytes;
  is_invalidated ? notify(site, Sync::Kind::mbarrier_arrive, operation)
                 : arrive(site, 1, operation);
}

void Mbarrier::complete_bytes(const Site& site, std::uint32_t bytes, AsyncId operation,
                              MemoryOrder order) const {
  State state = load();
  state.bytes = checked_bytes(std::int64_t{state.bytes} - bytes);
  notify(site, Sync::Kind::mbarrier_complete_bytes, operation, order);
  store_and_advance(state, site, operation);
}

std::uint32_t Mbarrier::parity() const { return load().parity; }

std::uint32_t Mbarrier::pending() const { return load().pending; }

std::string Mbarrier::describe() const {
  const State state = load();
  const std::int64_t bytes = state.bytes;
  const Op* init = debug_info().init.op;  // Null if the barrier was copied here.
  const Location origin =
      init == nullptr ? Location{} : owner().cluster().program().inline_stack(*init).back();
  return fmt::format(
      "the mbarrier at shared address {}, set up at {}:{}, is in phase {} (parity {}), which lacks "
      "{} of {} arrivals and {}",
      target_.address, origin.file, origin.line, debug_info().phases, std::uint64_t{state.parity},
      std::uint64_t{state.pending}, std::uint64_t{state.expected},
      bytes < 0 ? fmt::format("has received {} bytes more than expected", -bytes)
                : fmt::format("{} bytes", bytes));
}

}  // namespace sim
