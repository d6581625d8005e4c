#pragma once

#include <tcgen05/detail/config.hpp>

namespace fmha::detail {

// std::min and std::max cannot be called on the device.
template <class T>
TCGEN05_HOST_DEVICE constexpr T least(T a, T b) {
  return a < b ? a : b;
}
template <class T>
TCGEN05_HOST_DEVICE constexpr T most(T a, T b) {
  return a > b ? a : b;
}
TCGEN05_HOST_DEVICE constexpr int divide_up(int value, int divisor) {
  return (value + divisor - 1) / divisor;
}

/// Query `token` of a sequence sees the keys from `token + first_offset` to `token + last_offset`
/// that lie below `keys`.
struct Band {
  int first_offset;
  int last_offset;
  int keys;

  [[nodiscard]] TCGEN05_HOST_DEVICE int first_key(int token) const {
    return most(token + first_offset, 0);
  }
  [[nodiscard]] TCGEN05_HOST_DEVICE int last_key(int token) const {
    return token + last_offset < keys ? token + last_offset : keys - 1;
  }
};

/// The mask and the window, before a sequence's lengths are known.
struct Masking {
  static constexpr int kUnlimited = 1 << 30;

  int left;
  int right;
  bool is_top_left;

  /// Its `keys` ends at the last key that any query sees.
  [[nodiscard]] TCGEN05_HOST_DEVICE Band band(int queries, int keys) const {
    const int own_key = keys - queries;
    const int last_offset = least(own_key + right, is_top_left ? 0 : keys);
    return {.first_offset = most(own_key - left, -queries),
            .last_offset = last_offset,
            .keys = least(keys, queries + last_offset)};
  }
};

}  // namespace fmha::detail
