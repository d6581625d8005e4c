#pragma once

#include <tcgen05/cluster.cuh>
#include <tcgen05/ring.cuh>

namespace fmha::detail {

/// Sends numbers from the first CTA of a cluster of two to the second, one at a time. It lies in
/// shared memory, and one thread of each CTA uses it.
class ClusterBroadcast {
 public:
  using Cursor = tcgen05::RingCursor<1>;

  TCGEN05_DEVICE void init() { ring_.init(1, 1); }

  TCGEN05_DEVICE void send(int value, Cursor at) {
    ring_.wait_empty<tcgen05::Scope::cluster>(at);
    *tcgen05::mapa(&value_, 1) = value;
    ring_.full(at).in_cta(1).arrive();
  }

  [[nodiscard]] TCGEN05_DEVICE int receive(Cursor at) {
    ring_.wait_full<tcgen05::Scope::cluster>(at);
    const int value = value_;
    ring_.empty(at).in_cta(0).arrive();
    return value;
  }

  /// The sender must not exit while the receiver's last arrival is on its way.
  TCGEN05_DEVICE void drain(Cursor at) const { ring_.drain<tcgen05::Scope::cluster>(at); }

 private:
  tcgen05::Ring<1> ring_;
  int value_;
};

}  // namespace fmha::detail
