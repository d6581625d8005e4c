#include "sim/check/order/vector_clock.hpp"

#include <algorithm>

namespace sim {
namespace {

constexpr int kDigitBits = 3;
constexpr std::size_t kChildren = 1 << kDigitBits;

}  // namespace

struct GridClock::Node {
  int shift = 0;  // Of the digit that picks a child.
  std::array<Tree, kChildren> children{};
  Snapshot leaf{};
};

GridClock::GridClock(std::uint64_t cluster, std::uint64_t cluster_count, Snapshot clock)
    : root_(std::make_shared<const Node>(Node{.leaf = std::move(clock)})) {
  for (int shift = 0; (cluster_count - 1) >> shift != 0; shift += kDigitBits) {
    Node parent{.shift = shift};
    parent.children[(cluster >> shift) % kChildren] = std::move(root_);
    root_ = std::make_shared<const Node>(std::move(parent));
  }
}

const VectorClock* GridClock::find(std::uint64_t cluster) const {
  const Node* node = root_.get();
  while (node != nullptr && !node->leaf)
    node = node->children[(cluster >> node->shift) % kChildren].get();
  return node == nullptr ? nullptr : node->leaf.get();
}

// Returns one of its arguments wherever it can, which keeps the nodes shared.
GridClock::Tree GridClock::joined(const Tree& a, const Tree& b) {
  if (a == b || b == nullptr) return a;
  if (a == nullptr) return b;
  Node both{.shift = a->shift};
  if (a->leaf) {
    if (b->leaf->includes(*a->leaf)) return b;
    if (a->leaf->includes(*b->leaf)) return a;
    VectorClock clock = *a->leaf;
    clock.join(*b->leaf);
    both.leaf = std::make_shared<const VectorClock>(std::move(clock));
  } else {
    std::ranges::transform(a->children, b->children, both.children.begin(), joined);
    if (both.children == b->children) return b;
    if (both.children == a->children) return a;
  }
  return std::make_shared<const Node>(std::move(both));
}

bool VectorClock::includes(const VectorClock& other) const {
  for (Agent agent = 0; agent < other.agents_.size(); ++agent) {
    for (std::size_t i = 0; i < kLevels; ++i) {
      const auto level = static_cast<FenceLevel>(i);
      if (level != FenceLevel::acquired_cta && at(agent, level) < other.agents_[agent][i])
        return false;
    }
  }
  return true;
}

void VectorClock::learn(Epoch epoch, FenceLevel level) {
  if (epoch.agent >= agents_.size()) agents_.resize(epoch.agent + 1);
  std::uint32_t& clock = agents_[epoch.agent][index(level)];
  clock = std::max(clock, epoch.clock);
}

void VectorClock::join(const VectorClock& other, bool crosses_ctas) {
  std::array<std::uint32_t, kLevels> passes{};
  passes.fill(UINT32_MAX);
  passes[index(FenceLevel::acquired_cta)] = 0;  // Each receiver needs an acquire of its own.
  if (crosses_ctas) passes[index(FenceLevel::acquired_cluster)] = 0;

  if (other.agents_.size() > agents_.size()) agents_.resize(other.agents_.size());
  for (std::size_t agent = 0; agent < other.agents_.size(); ++agent) {
    const auto theirs = other.agents_[agent];
    auto& own = agents_[agent];
    for (std::size_t i = 0; i < kLevels; ++i) own[i] = std::max(own[i], theirs[i] & passes[i]);
  }
  has_fence |= other.has_fence;
  received.join(other.received);
  acquired.join(other.acquired);
  proxy_fenced.join(other.proxy_fenced);
}

void VectorClock::raise(FenceLevel to, FenceLevel from) {
  for (auto& levels : agents_) levels[index(to)] = std::max(levels[index(to)], levels[index(from)]);
}

void VectorClock::release(Scope scope) {
  raise(FenceLevel::released_cta);
  if (scope == Scope::cta) return;
  raise(FenceLevel::released_cluster);
  raise(FenceLevel::init_released);
  if (scope == Scope::gpu) raise(FenceLevel::released_gpu);
}

void VectorClock::acquire(Scope scope) {
  raise(FenceLevel::acquired_cta, FenceLevel::released_cta);
  if (scope != Scope::cta) raise(FenceLevel::acquired_cluster, FenceLevel::released_cluster);
  if (scope == Scope::gpu) acquired = received;
}

}  // namespace sim
