#include "sim/profile/line_history.hpp"

#include <bit>

#include "sim/trace/wavefronts.hpp"

namespace sim::profile {
namespace {

double bytes_of(unsigned sectors) { return kSectorBytes * std::popcount(sectors); }

}  // namespace

unsigned fetched_with(unsigned sectors, int block_sectors) {
  if (sectors == 0) return 0;
  return block_sectors > 2 ? 0b1111 : sectors | (sectors & 0b0101) << 1 | (sectors & 0b1010) >> 1;
}

LineHistory::LineHistory(std::uint64_t l1_bytes, double l2_bytes)
    : l1_lines_(l1_bytes / kLineBytes), l2_bytes_(l2_bytes) {}

LineHistory::Line& LineHistory::use(std::uint64_t number, const Transfer& transfer) {
  const auto [found, is_new] = lines_.try_emplace(number);
  Line& line = found->second;
  // The cache's sets do not fill evenly, so lines last for up to half as long again.
  const std::uint64_t life = l1_lines_ + (number * 0x9E3779B97F4A7C15 >> 32) % (l1_lines_ / 2 + 1);
  const std::uint64_t age = is_new ? life : fills_ - line.fills;
  if (age >= life) line.in_l1 = 0;
  // A hit on an old line ages most of the others, as a miss does.
  if (2 * age >= l1_lines_) {
    ++fills_;
    if (transfer.allocation != 0 && !transfer.locality.is_shared)
      traffic_ += kLineBytes * transfer.active_sms;
  }
  line.fills = fills_;
  return line;
}

Cycles LineHistory::read(const TracedRequest& request, std::span<const TracedLine> lines,
                         Transfer& transfer) {
  const bool may_be_dropped = transfer.allocation != 0 && !transfer.locality.is_shared;
  Cycles arrival = 0;
  missed_.clear();
  for (const TracedLine& wanted : lines) {
    Line& line = use(wanted.number, transfer);
    for (const int sector : SetBits(wanted.sectors))
      arrival = std::max(arrival, line.arrivals[sector]);
    const unsigned missing = wanted.sectors & ~(request.may_hit ? line.in_l1 : 0);
    if (missing == 0) continue;
    const unsigned fetched =
        request.is_received
            ? 0
            : fetched_with(missing & ~line.in_l2, request.fetched_sectors) & ~line.in_l2;
    transfer.bytes += bytes_of(missing);
    transfer.lines += 1;
    transfer.new_bytes += bytes_of(fetched);
    // Since L2 does not drop lines strictly by their age, some outlast twice its size in traffic.
    const double age = (traffic_ - std::exchange(line.traffic, traffic_)) / l2_bytes_;
    if (may_be_dropped)
      transfer.dropped_bytes += bytes_of(missing & line.in_l2) * std::clamp(age - 1, 0.0, 1.0);
    line.in_l1 |= request.may_hit ? missing : 0;
    line.in_l2 |= missing | fetched;
    missed_.emplace_back(&line, missing | fetched);
  }
  return arrival;
}

void LineHistory::note_arrival(Cycles time) {
  for (const auto& [line, sectors] : missed_) {
    for (const int sector : SetBits(sectors))
      line->arrivals[sector] = std::max(line->arrivals[sector], time);
  }
}

void LineHistory::note_departure(Cycles time) {
  for (Line* line : sent_) line->departure = time;
}

void LineHistory::write(Cycles now, std::uint32_t warp, std::span<const TracedLine> lines,
                        Transfer& transfer) {
  sent_.clear();
  for (const TracedLine& written : lines) {
    Line& line = use(written.number, transfer);
    if (std::exchange(line.writer, warp) != warp || line.departure <= now) line.queued = 0;
    if (const unsigned sent = written.sectors & ~line.queued; sent != 0) {
      transfer.bytes += bytes_of(sent);
      transfer.lines += 1;
      transfer.masks += written.whole_sectors != written.sectors ? 1 : 0;
      line.queued |= sent;
      sent_.push_back(&line);
    }
    line.in_l1 |= written.whole_sectors;
    line.in_l2 |= written.sectors;
    line.traffic = traffic_;
  }
}

}  // namespace sim::profile
