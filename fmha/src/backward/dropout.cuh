#pragma once

#include <cstdint>

#include <tcgen05/detail/config.hpp>

// Dropout's random words. Each is a hash of its place, so that every pass finds the same word for a
// weight, whichever way its tiles lie.
namespace fmha::detail::backward {

/// Output number `row` of SplitMix64.
TCGEN05_DEVICE std::uint32_t dropout_key(std::uint64_t seed, std::int64_t row) {
  std::uint64_t x = seed + (static_cast<std::uint64_t>(row) + 1) * 0x9E3779B97F4A7C15U;
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
  x = (x ^ x >> 27) * 0x94D049BB133111EBU;
  return static_cast<std::uint32_t>((x ^ x >> 31) >> 32);
}

/// MurmurHash3's finaliser, without its last shift, which changes only the low bits.
TCGEN05_DEVICE std::uint32_t dropout_word(std::uint32_t row_key, int key) {
  std::uint32_t x = row_key ^ static_cast<std::uint32_t>(key) * 0x9E3779B9U;
  x = (x ^ x >> 16) * 0x85EBCA6BU;
  return (x ^ x >> 13) * 0xC2B2AE35U;
}

}  // namespace fmha::detail::backward
