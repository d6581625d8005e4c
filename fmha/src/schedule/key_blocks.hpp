#pragma once

#include <algorithm>

#include <tcgen05/detail/config.hpp>

namespace fmha::detail {

/// The key blocks of a work tile, which are visited from the last down to the first. There is
/// always one, so that every role goes through the same barriers even if no key is visible.
///
/// A tensor core truncates its sums, so a long row would come out low. Such a row is cut into
/// segments. Each is a work tile of its own on the same CTA, and the epilogue adds them up. The
/// cuts lie at fixed keys, so they do not depend on the rest of the batch.
struct KeyBlocks {
  int first;
  int last;
  int segments_before = 0;  // Of the same rows, which the CTA has just done.
  int segments_after = 0;

  [[nodiscard]] TCGEN05_HOST_DEVICE bool resumes() const { return segments_before > 0; }
  [[nodiscard]] TCGEN05_HOST_DEVICE bool continues() const { return segments_after > 0; }
  [[nodiscard]] TCGEN05_HOST_DEVICE bool is_segment() const {
    return segments_before + segments_after > 0;
  }

  /// The segment with this index, counted from the last block.
  template <int kSegmentBlocks>
  [[nodiscard]] TCGEN05_HOST_DEVICE KeyBlocks segment(int index) const {
    const auto segment_of = [](unsigned block) { return static_cast<int>(block / kSegmentBlocks); };
    const int own = segment_of(last) - index;
    return {.first = std::max(first, own * kSegmentBlocks),
            .last = std::min(last, (own + 1) * kSegmentBlocks - 1),
            .segments_before = index,
            .segments_after = own - segment_of(first)};
  }
};

}  // namespace fmha::detail
