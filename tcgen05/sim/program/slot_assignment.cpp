#include "sim/program/slot_assignment.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <queue>
#include <ranges>

#include "sim/program/lanes.hpp"

namespace sim {
namespace {

using Register = std::uint32_t;

// Op i reads at time 2i and writes at 2i + 1. Both ends are inclusive.
struct Span {
  std::uint32_t first;
  std::uint32_t last;

  auto operator<=>(const Span&) const = default;
};
using Lifetime = std::vector<Span>;

class RegisterSet {
 public:
  explicit RegisterSet(std::size_t size) : words_((size + 31) / 32) {}

  [[nodiscard]] bool contains(Register r) const { return (words_[r / 32] >> r % 32 & 1) != 0; }
  void insert(Register r) { words_[r / 32] |= 1U << r % 32; }
  void erase(Register r) { words_[r / 32] &= ~(1U << r % 32); }
  void insert(const RegisterSet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  }
  bool operator==(const RegisterSet&) const = default;

  void for_each(const auto& visit) const {
    for (std::size_t word = 0; word < words_.size(); ++word) {
      for (const int bit : SetBits(words_[word])) visit(static_cast<Register>(word * 32 + bit));
    }
  }

 private:
  std::vector<std::uint32_t> words_;
};

void for_each_register(auto& op, const auto& visit) {
  for (auto& arg : op.args) {
    if (!arg.fixed) visit(arg);
  }
  if (op.guard && !op.guard->fixed) visit(*op.guard);
}

// A guarded write may not happen, so the old value lives through it.
bool ends_old_value(const Op& op, const Arg& arg) { return arg.written && !op.guard; }

class Liveness {
 public:
  Liveness(const std::vector<Op>& ops, std::uint32_t register_count)
      : ops_(ops), register_count_(register_count) {
    live_in_.try_emplace(0, register_count);
    for (std::uint32_t i = 0; i < ops.size(); ++i) {
      for (const std::uint32_t target : ops[i].targets)
        live_in_.try_emplace(target, register_count);
      const bool ends_block = !ops[i].targets.empty() || !ops[i].falls_through;
      if (ends_block && i + 1 < ops.size()) live_in_.try_emplace(i + 1, register_count);
    }
    while (propagate()) {
    }
  }

  [[nodiscard]] std::vector<Lifetime> lifetimes() const {
    std::vector<Lifetime> result(register_count_);
    auto end = static_cast<std::uint32_t>(ops_.size());
    for (const std::uint32_t begin : live_in_ | std::views::keys | std::views::reverse) {
      add_spans(begin, end, result);
      end = begin;
    }
    for (Lifetime& lifetime : result) std::ranges::reverse(lifetime);
    return result;
  }

 private:
  [[nodiscard]] RegisterSet live_out(std::uint32_t end) const {
    RegisterSet live(register_count_);
    const Op& last = ops_[end - 1];
    for (const std::uint32_t target : last.targets) live.insert(live_in_.at(target));
    if ((last.falls_through || last.guard) && end < ops_.size()) live.insert(live_in_.at(end));
    return live;
  }

  bool propagate() {
    bool changed = false;
    auto end = static_cast<std::uint32_t>(ops_.size());
    for (auto& [begin, known] : live_in_ | std::views::reverse) {
      RegisterSet live = live_out(end);
      for (std::uint32_t i = end; i-- > begin;) {
        for_each_register(ops_[i], [&](const Arg& arg) {
          if (ends_old_value(ops_[i], arg)) live.erase(arg.slot);
        });
        for_each_register(ops_[i], [&](const Arg& arg) {
          if (arg.read) live.insert(arg.slot);
        });
      }
      changed |= live != known;
      known = live;
      end = begin;
    }
    return changed;
  }

  // A span starts out reaching back to the block's start, and is cut short at its write.
  void add_spans(std::uint32_t begin, std::uint32_t end, std::vector<Lifetime>& result) const {
    RegisterSet live = live_out(end);
    live.for_each(
        [&](Register r) { result[r].push_back({.first = 2 * begin, .last = 2 * end - 1}); });
    for (std::uint32_t i = end; i-- > begin;) {
      for_each_register(ops_[i], [&](const Arg& arg) {
        if (!arg.written) return;
        if (!live.contains(arg.slot)) {
          result[arg.slot].push_back({.first = 2 * i + 1, .last = 2 * i + 1});
        } else if (ends_old_value(ops_[i], arg)) {
          result[arg.slot].back().first = 2 * i + 1;
          live.erase(arg.slot);
        }
      });
      for_each_register(ops_[i], [&](const Arg& arg) {
        if (!arg.read || live.contains(arg.slot)) return;
        result[arg.slot].push_back({.first = 2 * begin, .last = 2 * i});
        live.insert(arg.slot);
      });
    }
  }

  const std::vector<Op>& ops_;
  std::uint32_t register_count_;
  std::map<std::uint32_t, RegisterSet> live_in_;  // By a basic block's first op.
};

// Joins the two registers of each copy, where their lifetimes allow it.
void coalesce(std::vector<Op>& ops, std::vector<Lifetime>& lifetimes) {
  std::vector<Register> joined_to(lifetimes.size());
  std::iota(joined_to.begin(), joined_to.end(), 0);
  const auto root = [&](Register r) {
    while (joined_to[r] != r) r = joined_to[r] = joined_to[joined_to[r]];
    return r;
  };

  for (const Op& op : ops) {
    if (!op.is_copy) continue;
    const Register to = root(op.args[0].slot);
    const Register from = root(op.args[1].slot);
    if (to == from) continue;
    Lifetime both;
    std::ranges::merge(lifetimes[to], lifetimes[from], std::back_inserter(both));
    if (std::ranges::adjacent_find(both, [](Span a, Span b) { return a.last >= b.first; }) !=
        both.end())
      continue;
    lifetimes[from] = std::move(both);
    lifetimes[to].clear();
    joined_to[to] = from;
  }
  for (Op& op : ops) for_each_register(op, [&](Arg& arg) { arg.slot = root(arg.slot); });
}

// Results that nothing reads all share one scratch slot. Otherwise the next register in
// their slot would look like a use of them, and complete their operation early.
void discard_unread(std::vector<Op>& ops, std::vector<Lifetime>& lifetimes,
                    std::uint32_t& slot_count) {
  constexpr std::uint32_t kWidestRegister = 4;
  const std::uint32_t bin = std::exchange(slot_count, slot_count + kWidestRegister);
  RegisterSet read(lifetimes.size());
  for (const Op& op : ops)
    for_each_register(op, [&](const Arg& arg) {
      if (arg.read) read.insert(arg.slot);
    });
  for (Op& op : ops) {
    for_each_register(op, [&](Arg& arg) {
      if (read.contains(arg.slot)) return;
      lifetimes[arg.slot].clear();
      arg = {.slot = bin, .slots = arg.slots, .fixed = true};
    });
  }
}

// A linear scan. Slots are reused only at the same width, so that a lane's bytes stay its own.
void place(std::vector<Op>& ops, const std::vector<Lifetime>& lifetimes,
           std::uint32_t& slot_count) {
  std::vector<std::uint8_t> widths(lifetimes.size());
  for (const Op& op : ops)
    for_each_register(op, [&](const Arg& arg) { widths[arg.slot] = arg.slots; });

  std::vector<Register> order;
  for (Register r = 0; r < lifetimes.size(); ++r) {
    if (!lifetimes[r].empty()) order.push_back(r);
  }
  std::ranges::sort(order, {}, [&](Register r) { return lifetimes[r].front().first; });

  using Lease = std::pair<std::uint32_t, std::uint32_t>;  // Its last time, and the slot.
  std::map<int, std::priority_queue<Lease, std::vector<Lease>, std::greater<>>> leases;
  std::vector<std::uint32_t> slots(lifetimes.size());
  for (const Register r : order) {
    auto& same_width = leases[widths[r]];
    if (!same_width.empty() && same_width.top().first < lifetimes[r].front().first) {
      slots[r] = same_width.top().second;
      same_width.pop();
    } else {
      slots[r] = std::exchange(slot_count, slot_count + widths[r]);
    }
    same_width.emplace(lifetimes[r].back().last, slots[r]);
  }
  for (Op& op : ops) for_each_register(op, [&](Arg& arg) { arg.slot = slots[arg.slot]; });
}

void remove_idle_copies(std::vector<Op>& ops) {
  const auto is_idle = [](const Op& op) {
    return op.is_copy && op.args[0].slot == op.args[1].slot;
  };
  std::vector<std::uint32_t> new_index;
  new_index.reserve(ops.size());
  std::uint32_t kept = 0;
  for (const Op& op : ops) new_index.push_back(is_idle(op) ? kept : kept++);
  std::erase_if(ops, is_idle);
  for (Op& op : ops) {
    for (std::uint32_t& target : op.targets) target = new_index[target];
  }
}

}  // namespace

void assign_slots(std::vector<Op>& ops, std::uint32_t register_count, std::uint32_t& slot_count) {
  std::vector<Lifetime> lifetimes = Liveness(ops, register_count).lifetimes();
  coalesce(ops, lifetimes);
  discard_unread(ops, lifetimes, slot_count);
  place(ops, lifetimes, slot_count);
  remove_idle_copies(ops);
}

}  // namespace sim
