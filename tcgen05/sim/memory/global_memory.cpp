#include "sim/memory/global_memory.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "sim/findings/finding.hpp"

namespace sim {
namespace {

// Unused bytes after each allocation, so that an overrun misses its neighbour.
constexpr std::uint64_t kGap = 512;
constexpr std::uint64_t kMaxBytes = std::uint64_t{1} << 40;

// Allocations ask for rising addresses in a range that Linux leaves empty. So a pointer has the
// same value in every run, and one that was freed does not soon become valid again.
constexpr std::uint64_t kFirstAddress = std::uint64_t{0x20} << 40;
constexpr std::uint64_t kAddressRange = std::uint64_t{0x10} << 40;

constexpr std::uint64_t kPoisonFileBytes = std::uint64_t{8} << 20;
constexpr int kAccess = PROT_READ | PROT_WRITE;
constexpr int kLazy = MAP_PRIVATE | MAP_NORESERVE;

std::uint64_t whole_pages(std::uint64_t bytes) {
  const std::uint64_t page = sysconf(_SC_PAGESIZE);
  return (bytes + page - 1) / page * page;
}

void unmap(const GlobalMemory::Allocation& allocation) {
  if (allocation.kind != GlobalMemory::Kind::registered)
    munmap(GlobalMemory::storage(allocation.begin), whole_pages(allocation.size + kGap));
}

// -1 if the process may not have such a file.
int make_poison_file() {
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kPoisonFileBytes)
    return -1;
  const int file = memfd_create("tcgen05-sim poison", MFD_CLOEXEC);
  const std::string bytes(kPoisonFileBytes, static_cast<char>(kPoison));
  if (write(file, bytes.data(), bytes.size()) == std::ssize(bytes)) return file;
  close(file);
  return -1;
}

}  // namespace

GlobalMemory::~GlobalMemory() {
  for (const auto& [address, allocation] : allocations_) unmap(allocation);
  if (poison_file_ >= 0) close(poison_file_);
}

// Maps one file of poison over and over. The kernel copies a page when it is first written.
bool GlobalMemory::poison(std::byte* start, std::uint64_t size) {
  if (poison_file_ < 0 && size >= kPoisonFileBytes) poison_file_ = make_poison_file();
  if (poison_file_ < 0 || size < kPoisonFileBytes / 8) {
    std::fill_n(start, size, kPoison);
    return true;
  }
  for (std::uint64_t done = 0; done < size; done += kPoisonFileBytes) {
    if (mmap(start + done, std::min(size - done, kPoisonFileBytes), kAccess, kLazy | MAP_FIXED,
             poison_file_, 0) == MAP_FAILED)
      return false;
  }
  return true;
}

std::byte* GlobalMemory::allocate(std::uint64_t size, Kind kind) {
  if (size > kMaxBytes) return nullptr;
  const std::uint64_t mapped = whole_pages(size + kGap);
  void* start =
      mmap(storage(kFirstAddress + next_offset_), mapped, kAccess, kLazy | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  next_offset_ = (next_offset_ + mapped) % kAddressRange;
  const Allocation allocation{
      .begin = reinterpret_cast<std::uint64_t>(start), .size = size, .kind = kind};
  if (!poison(storage(allocation.begin), size)) {
    unmap(allocation);
    return nullptr;
  }
  allocations_.emplace(allocation.begin, allocation);
  if (kind == Kind::device) device_bytes_ += size;
  return storage(allocation.begin);
}

bool GlobalMemory::borrow(void* start, std::uint64_t size) {
  const auto address = reinterpret_cast<std::uint64_t>(start);
  const Allocation* last = at_or_before(address + size - 1);
  if (last != nullptr && last->begin + last->size > address) return false;
  allocations_.emplace(address,
                       Allocation{.begin = address, .size = size, .kind = Kind::registered});
  return true;
}

bool GlobalMemory::release(const void* start) {
  const auto node = allocations_.extract(reinterpret_cast<std::uint64_t>(start));
  if (node.empty()) return false;
  unmap(node.mapped());
  if (node.mapped().kind == Kind::device) device_bytes_ -= node.mapped().size;
  return true;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes the memory
void GlobalMemory::clear(std::byte* start, std::uint64_t size) {
  const auto address = reinterpret_cast<std::uint64_t>(start);
  const std::uint64_t head = whole_pages(address) - address;
  const bool is_worth_mapping =
      size >= kPoisonFileBytes + head && require(address, size).kind != Kind::registered;
  const std::uint64_t pages = is_worth_mapping ? whole_pages(size - head + 1) - whole_pages(1) : 0;
  if (pages == 0 ||
      mmap(start + head, pages, kAccess, kLazy | MAP_FIXED | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) {
    std::fill_n(start, size, std::byte{0});
    return;
  }
  std::fill_n(start, head, std::byte{0});
  std::fill(start + head + pages, start + size, std::byte{0});
}

const GlobalMemory::Allocation* GlobalMemory::at_or_before(std::uint64_t address) const {
  const auto after = allocations_.upper_bound(address);
  return after == allocations_.begin() ? nullptr : &std::prev(after)->second;
}

const GlobalMemory::Allocation* GlobalMemory::find(std::uint64_t address,
                                                   std::uint64_t bytes) const {
  const Allocation* nearest = at_or_before(address);
  return nearest != nullptr && nearest->holds(address, bytes) ? nearest : nullptr;
}

const GlobalMemory::Allocation& GlobalMemory::require(std::uint64_t address,
                                                      std::uint64_t bytes) const {
  if (const Allocation* found = find(address, bytes)) return *found;
  const Allocation* nearest = at_or_before(address);
  if (nearest != nullptr && address - nearest->begin < 2 * nearest->size + kGap) {
    throw Fault("global-out-of-bounds",
                fmt::format("{} bytes at offset {} overrun an allocation of {} bytes", bytes,
                            address - nearest->begin, nearest->size));
  }
  throw Fault("global-out-of-bounds",
              fmt::format("{} bytes at {:#x} lie in no device allocation", bytes, address));
}

}  // namespace sim
