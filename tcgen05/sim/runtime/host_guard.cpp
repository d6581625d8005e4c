#include "sim/runtime/host_guard.hpp"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>
#include <utility>
#include <vector>

namespace sim::host_guard {
namespace {

constexpr int kOpen = PROT_READ | PROT_WRITE;
// A page may hold finished results beside busy ones. It then stays guarded, at the cost of two
// signals for each harmless access, but only for this many between two API calls.
constexpr int kMaxSteps = 1024;
// More spans than this could exhaust the process's mappings.
constexpr std::size_t kMaxSpans = 4096;

struct Span {
  std::uint64_t begin;
  std::uint64_t end;
  int protection;
};

struct Guard {
  std::mutex mutex;
  std::vector<Span> spans;  // Read-only ones first. Where two overlap, the later holds.
  Listener listener = nullptr;
  int steps_left = 0;
  struct sigaction displaced_fault{};
  struct sigaction displaced_trap{};
};

Guard& guard() {
  static auto* const only = new Guard;  // Outlives the program's static destructors.
  return *only;
}

std::uint64_t page_bytes() { return sysconf(_SC_PAGESIZE); }
std::uint64_t page_down(std::uint64_t address) { return address / page_bytes() * page_bytes(); }
std::uint64_t page_up(std::uint64_t address) { return page_down(address + page_bytes() - 1); }

void set(std::uint64_t begin, std::uint64_t end, int protection) {
  mprotect(GlobalMemory::storage(begin), end - begin, protection);
}

int protection_at(std::uint64_t address) {
  int protection = kOpen;
  for (const Span& span : guard().spans) {
    if (span.begin <= address && address < span.end) protection = span.protection;
  }
  return protection;
}

// A system call fails on a guarded page, and does not fault. So a long run leaves open the pages at
// its ends, which a neighbouring buffer may share. Registered memory may share them with anything.
Span pages_of(const StreamRaces::BusyRun& run, const GlobalMemory::Allocation& allocation) {
  const auto [begin, end] = run.bytes;
  const bool is_long = end - begin >= 2 * page_bytes();
  Span span{
      .begin = is_long ? page_up(begin) : page_down(begin),
      .end = is_long && end != allocation.begin + allocation.size ? page_down(end) : page_up(end),
      .protection = run.is_written ? PROT_NONE : PROT_READ};
  if (allocation.kind == GlobalMemory::Kind::registered) {
    span.begin = std::max(span.begin, page_up(allocation.begin));
    span.end = std::min(span.end, page_down(allocation.begin + allocation.size));
  }
  return span;
}

#ifdef __x86_64__
bool is_write(const ucontext_t& context) { return (context.uc_mcontext.gregs[REG_ERR] & 2) != 0; }

// Makes the CPU trap after the next instruction.
void set_single_step(ucontext_t& context, bool on) {
  constexpr greg_t kTrapFlag = 0x100;
  greg_t& flags = context.uc_mcontext.gregs[REG_EFL];
  flags = on ? flags | kTrapFlag : flags & ~kTrapFlag;
}
#else  // A page stays open after its first harmless access.
bool is_write(const ucontext_t&) { return false; }
void set_single_step(ucontext_t&, bool) {}
#endif

thread_local std::uint64_t retried_address = 0;
thread_local std::array<std::uint64_t, 4> stepped_pages{};  // One instruction may touch several.
thread_local std::size_t stepped_count = 0;

void pass_on(int signal, struct sigaction& displaced) {
  sigaction(signal, &displaced, nullptr);
  displaced = {};
}

void on_fault(int signal, siginfo_t* info, void* raw_context) {
  auto& context = *static_cast<ucontext_t*>(raw_context);
  const auto address = reinterpret_cast<std::uint64_t>(info->si_addr);
  std::unique_lock lock(guard().mutex);
  const int protection = info->si_code == SEGV_ACCERR ? protection_at(address) : kOpen;
  if (protection == kOpen) {
    // Another thread may have opened the page just now. If it faults again, it is the program's
    // own.
    if (info->si_code == SEGV_ACCERR && std::exchange(retried_address, address) != address) return;
    pass_on(signal, guard().displaced_fault);
    if (info->si_code <= 0) raise(signal);  // It was sent, and will not come again by itself.
    return;
  }
  retried_address = 0;
  lock.unlock();
  const bool is_race = guard().listener(address, protection == PROT_READ || is_write(context));
  lock.lock();
  const std::uint64_t page = page_down(address);
  if (protection_at(page) == kOpen) return;
  set(page, page + page_bytes(), kOpen);
  if (is_race || guard().steps_left == 0 || stepped_count == stepped_pages.size()) return;
  --guard().steps_left;
  stepped_pages[stepped_count++] = page;
  set_single_step(context, true);
}

void on_trap(int signal, siginfo_t* /*info*/, void* raw_context) {
  const std::scoped_lock lock(guard().mutex);
  if (stepped_count == 0) {
    pass_on(signal, guard().displaced_trap);
    raise(signal);
    return;
  }
  set_single_step(*static_cast<ucontext_t*>(raw_context), false);
  for (const std::uint64_t page : std::span(stepped_pages).first(std::exchange(stepped_count, 0))) {
    if (const int protection = protection_at(page); protection != kOpen)
      set(page, page + page_bytes(), protection);
  }
}

// Again each time, since the program may have installed a handler of its own, as pytest does.
void install(int signal, void (*handler)(int, siginfo_t*, void*), struct sigaction& displaced) {
  struct sigaction action{};
  struct sigaction old{};
  action.sa_sigaction = handler;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(signal, &action, &old);
  if (old.sa_sigaction != handler) displaced = old;
}

}  // namespace

void protect(std::span<const StreamRaces::BusyRun> runs, const GlobalMemory& memory,
             Listener listener) {
  release();
  std::vector<Span> wanted;
  for (const StreamRaces::BusyRun& run : runs) {
    const auto* allocation = memory.find(run.bytes.begin, 1);
    if (allocation == nullptr || !allocation->is_host_visible()) continue;
    if (const Span span = pages_of(run, *allocation); span.begin < span.end) wanted.push_back(span);
  }
  if (wanted.empty()) return;
  std::ranges::sort(wanted, {},
                    [](const Span& span) { return std::pair(-span.protection, span.begin); });

  const std::scoped_lock lock(guard().mutex);
  std::vector<Span>& spans = guard().spans;
  for (const Span& span : wanted) {
    if (!spans.empty() && spans.back().protection == span.protection &&
        span.begin <= spans.back().end) {
      spans.back().end = std::max(spans.back().end, span.end);
    } else if (spans.size() < kMaxSpans) {
      spans.push_back(span);
    }
  }
  guard().listener = listener;
  guard().steps_left = kMaxSteps;
  install(SIGSEGV, on_fault, guard().displaced_fault);
  install(SIGTRAP, on_trap, guard().displaced_trap);
  for (const Span& span : spans) set(span.begin, span.end, span.protection);
}

void release() {
  const std::scoped_lock lock(guard().mutex);
  for (const Span& span : std::exchange(guard().spans, {})) set(span.begin, span.end, kOpen);
}

}  // namespace sim::host_guard
