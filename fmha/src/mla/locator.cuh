#pragma once

#include "mla/gather.cuh"

namespace fmha::detail::mla {

/// A block, as one lane of the producer knows it.
struct Block {
  int item;
  int source;
  // ptxas keeps an int in a uniform register, but not a bool.
  int begins_tile;
  int ends_share;
  // Where the lane's key lies.
  std::uint32_t chunk;
  int page;
  int token;
};

/// Follows the lists or the pages of a CTA's share. It reads each entry a block before it is
/// needed. A whole producer warp makes each call, and looks up that warp's keys.
template <class K>
class Locator {
 public:
  TCGEN05_DEVICE Locator(const Params& params, const Share& share, Queue<K>& queue, int warp)
      : problem_(params.problem), queue_(queue), warp_(warp), walk_(params, share) {
    look_ahead();
  }

  /// Checks the next block's entries, and writes its header. Not after the one that ends the share.
  TCGEN05_DEVICE Block next() {
    const CacheLayout& layout = problem_.sources[walk_.source()].layout;
    const bool is_dense = problem_.is_dense;
    const auto [quotient, token] =
        layout.page_tokens.divide(is_dense ? walk_.first_key() + own_key() : std::max(entry_, 0));
    const int page = is_dense || entry_ < 0 ? entry_ : quotient;
    const bool is_listed = static_cast<unsigned>(page) < static_cast<unsigned>(layout.pages);
    // Computing it for a hole too saves a branch.
    const std::uint32_t chunk = opaque(layout.chunk_of(page, token));
    const Block block{.item = walk_.place().tile.item,
                      .source = walk_.source(),
                      .begins_tile = begins_tile_,
                      .ends_share = walk_.place().ends_share(),
                      .chunk = is_listed ? chunk : kNoRow,
                      .page = page,
                      .token = token};
    write_header(is_listed);
    begins_tile_ = walk_.place().ends_tile();
    if (!block.ends_share) look_ahead();
    return block;
  }

 private:
  using Rows = Gather<K::kProducerWarps>;

  [[nodiscard]] TCGEN05_DEVICE int own_key() const { return Rows(warp_).own_row(); }

  // Starts to read the slot or the page of the calling lane's key in the next block.
  TCGEN05_DEVICE void look_ahead() {
    walk_.advance();
    const KeySource& source = problem_.sources[walk_.source()];
    const int key = walk_.first_key() + own_key();
    const int index = problem_.is_dense ? source.layout.page_tokens.divide(key).quotient : key;
    entry_ = own_key() < walk_.place().keys_left ? walk_.entries()[index] : -1;
  }

  // Reports the lanes' faults, and returns a bit for each lane that has one.
  [[nodiscard]] TCGEN05_DEVICE unsigned find_faults(bool is_listed) const {
    const bool may_be_hole = !problem_.is_dense && (entry_ == -1 || problem_.follows_flash_mla);
    const bool is_bad = own_key() < walk_.place().keys_left && !is_listed && !may_be_hole;
    const std::uint32_t bad_entry = problem_.is_dense ? kBadPage : kBadIndex;
    const std::uint32_t fault = walk_.has_bad_length() ? kBadKeyLength : (is_bad ? bad_entry : 0);
    if (fault != 0 && problem_.faults != nullptr) atomicOr(problem_.faults, fault);
    return __ballot_sync(~0U, fault != 0);
  }

  TCGEN05_DEVICE void write_header(bool is_listed) {
    using Bits = std::conditional_t<Rows::kWarpRows == 16, std::uint16_t, std::uint8_t>;
    if (begins_tile_) ++header_;  // The queries' entry comes first.
    BlockHeader& header = queue_.headers[header_.stage()];
#pragma unroll
    for (int i = 0; i < K::kBlockEntries; ++i) ++header_;
    const unsigned listed = __ballot_sync(~0U, is_listed);
    const unsigned faulty = listed == ~0U ? 0 : find_faults(is_listed);
    if (tcgen05::lane_index() == 0) {
      reinterpret_cast<Bits*>(&header.listed)[warp_] = static_cast<Bits>(listed);
      reinterpret_cast<Bits*>(&header.faulty)[warp_] = static_cast<Bits>(faulty);
      if (warp_ == 0) header.place = walk_.place();
    }
    __syncwarp();
  }

  const Problem& problem_;
  Queue<K>& queue_;
  int warp_;
  BlockWalk walk_;
  typename Queue<K>::EntryCursor header_;
  int entry_ = -1;
  int begins_tile_ = 1;
};

}  // namespace fmha::detail::mla
