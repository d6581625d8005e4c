#include "sim/machine/memory_access.hpp"

#include <fmt/core.h>

namespace sim {
namespace {

void require_inside(std::string_view rule, std::string_view what, std::uint64_t address,
                    std::uint64_t bytes, std::uint64_t size) {
  if (address > size || bytes > size - address) {
    throw Fault(rule, fmt::format("{} bytes at offset {} lie outside the {} bytes of {}", bytes,
                                  static_cast<std::int64_t>(address), size, what));
  }
}

}  // namespace

Target resolve(Warp& warp, int lane, Space space, std::uint64_t address, std::uint64_t bytes,
               std::uint64_t alignment) {
  if (space == Space::generic) {
    space = space_of(address);
    address -= window_of(space);
  }
  if ((address & (alignment - 1)) != 0) {
    throw Fault("misaligned-address",
                fmt::format("address {:#x} is not a multiple of {}", address, alignment));
  }
  const Launch& launch = warp.cluster().launch();
  switch (space) {
    case Space::shared:
    case Space::shared_cluster: {
      const auto low = static_cast<std::uint32_t>(address);
      Cta& cta = space == Space::shared ? warp.cta() : warp.cluster().cta(low >> kRankShift);
      const std::uint32_t offset = low % (1U << kRankShift);
      return {.data = cta.shared(offset, bytes),
              .space = Space::shared,
              .cta = &cta,
              .address = offset};
    }
    case Space::local:
      require_inside("local-out-of-bounds", "the thread's local memory", address, bytes,
                     launch.program->local_bytes);
      return {.data = warp.local_memory(lane) + address, .space = space, .address = address};
    case Space::param:
      require_inside("param-out-of-bounds", "the kernel's parameters", address, bytes,
                     launch.parameters.size());
      // Stores check the space, so the parameters stay unchanged.
      return {.data = const_cast<std::byte*>(launch.parameters.data()) + address,
              .space = space,
              .address = address};
    default:
      if (!warp.last_allocation.holds(address, bytes))
        warp.last_allocation = launch.memory->require(address, bytes);
      return {.data = GlobalMemory::storage(address), .space = Space::global, .address = address};
  }
}

}  // namespace sim
