#pragma once

#include <cuda/cmath>

#include "backward/problem.hpp"

namespace fmha::detail::backward {

/// Cuts a batch into tiles, from the caller's offsets and lengths.
///
/// A packed sequence's first tile is its offset over kTileRows, plus the sequences before it, so no
/// sum over them is needed. Sequence -1 has the tokens before the first offset, and the one after
/// the last has the rest. If any offset or length is bad, none is followed and nobody has keys.
class Tiler {
 public:
  TCGEN05_DEVICE Tiler(const Problem& problem, bool is_faulty)
      : problem_(problem), is_faulty_(is_faulty) {}

  /// The bits of Fault that one sequence earns.
  TCGEN05_DEVICE static std::uint32_t faults_of(const Problem& problem, int sequence) {
    const auto length = [&](const Side& side) {
      if (side.offsets == nullptr) return side.tokens;
      const int first = side.offsets[sequence];
      const int end = side.offsets[sequence + 1];
      return first >= 0 && first <= end && end <= side.tokens ? end - first : -1;
    };
    const std::uint32_t faults = length(problem.queries) < 0 ? kBadQueryOffset : 0U;
    const int room = length(problem.keys);
    if (room < 0) return faults | kBadKeyOffset;
    const int keys = problem.key_lengths != nullptr ? problem.key_lengths[sequence] : room;
    return keys < 0 || keys > min(room, problem.masks.max_keys) ? faults | kBadKeyLength : faults;
  }

  [[nodiscard]] TCGEN05_DEVICE Tile tile(const Side& side, int index) const {
    const int sequence = sequence_of(side, index);
    const Span own = span(side, sequence);
    Tile tile{.rows = 0,
              .index = index - own.first_tile,
              .sequence = sequence,
              .queries = span(problem_.queries, sequence),
              .keys = span(problem_.keys, sequence)};
    tile.rows = max(min(own.length - tile.index * kTileRows, kTileRows), 0);
    if (is_faulty_ || sequence < 0 || sequence >= problem_.sequences) {
      tile.keys.length = 0;
    } else if (problem_.key_lengths != nullptr) {
      tile.keys.length = problem_.key_lengths[sequence];
    }
    return tile;
  }

  [[nodiscard]] TCGEN05_DEVICE Span span(const Side& side, int sequence) const {
    if (side.offsets == nullptr) {
      if (sequence < 0 || sequence >= problem_.sequences) return {};
      return {.batch = sequence,
              .first = 0,
              .length = side.tokens,
              .first_tile = sequence * cuda::ceil_div(side.tokens, kTileRows)};
    }
    const int first = offset(side, sequence);
    return {.batch = 0,
            .first = first,
            .length = offset(side, sequence + 1) - first,
            .first_tile = first / kTileRows + sequence + 1};
  }

 private:
  [[nodiscard]] TCGEN05_DEVICE int offset(const Side& side, int sequence) const {
    if (sequence > problem_.sequences) return side.tokens;
    return sequence < 0 || is_faulty_ || problem_.sequences == 0 ? 0 : side.offsets[sequence];
  }

  [[nodiscard]] TCGEN05_DEVICE int sequence_of(const Side& side, int tile) const {
    if (side.offsets == nullptr) return tile / cuda::ceil_div(side.tokens, kTileRows);
    int low = -1;
    for (int high = problem_.sequences; low < high;) {
      const int middle = low + (high - low + 1) / 2;
      if (span(side, middle).first_tile <= tile) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return low;
  }

  const Problem& problem_;
  bool is_faulty_;
};

}  // namespace fmha::detail::backward
