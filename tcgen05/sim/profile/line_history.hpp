#pragma once

#include <array>
#include <unordered_map>

#include "sim/profile/memory_path.hpp"

namespace sim::profile {

/// The sectors of a line that a miss in L2 brings in. A hint of 256 bytes counts as one line.
unsigned fetched_with(unsigned sectors, int block_sectors);

/// What one SM's loads and stores have brought into its L1, and into L2. Both drop the lines that
/// they have used least recently.
class LineHistory {
 public:
  LineHistory(std::uint64_t l1_bytes, double l2_bytes);

  /// Adds what a load needs from L2 to `transfer`. Returns when the sectors that earlier loads have
  /// asked for arrive.
  Cycles read(const TracedRequest& request, std::span<const TracedLine> lines, Transfer& transfer);
  /// What the last read() has missed arrives at this time.
  void note_arrival(Cycles time);
  /// A store goes through to L2, but L1 keeps the sectors that it fills. Adds what it must send to
  /// `transfer`: nothing for sectors that the same warp's earlier store has queued, which it joins.
  void write(Cycles now, std::uint32_t warp, std::span<const TracedLine> lines, Transfer& transfer);
  /// What the last write() has queued leaves at this time.
  void note_departure(Cycles time);
  /// As an acquiring access does.
  void empty_l1() { fills_ += 2 * l1_lines_; }

 private:
  struct Line {
    unsigned in_l1 = 0;  // A bit for each sector.
    unsigned in_l2 = 0;
    std::array<Cycles, 4> arrivals{};
    std::uint32_t writer = 0;
    unsigned queued = 0;
    Cycles departure = 0;     // Of those.
    std::uint64_t fills = 0;  // L1's, when it last used the line.
    double traffic = 0;       // L2's, when it did.
  };

  Line& use(std::uint64_t number, const Transfer& transfer);

  std::uint64_t l1_lines_;
  double l2_bytes_;
  std::unordered_map<std::uint64_t, Line> lines_;
  std::vector<std::pair<Line*, unsigned>> missed_;  // By the last read().
  std::vector<Line*> sent_;
  std::uint64_t fills_ = 0;
  double traffic_ = 0;  // Each of the other SMs is taken to bring as many bytes into L2.
};

}  // namespace sim::profile
