#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "sim/check/global/global_access.hpp"

namespace sim {

/// Collects a cluster's accesses to global memory while clusters run in parallel. They are checked
/// between rounds, in a fixed order, so the findings do not depend on the host's threads.
class GlobalLog final : public Observer {
 public:
  /// What the logs of a launch share.
  class Sink {
   public:
    Sink() = default;
    Sink(const Sink&) = delete;
    Sink& operator=(const Sink&) = delete;
    virtual ~Sink() = default;

    virtual void attach(std::uint64_t cluster, GlobalLog* log) = 0;
    virtual void detach(std::uint64_t cluster) = 0;
    virtual std::uint64_t next_serial() = 0;
    /// `values` has the granule's 64 bytes for a store whose values are known, or is null.
    virtual void apply(Cluster& cluster, const GlobalAccess& access, const Piece& piece,
                       const std::byte* values) = 0;
    /// Whether the launch had written near an address by the end of the last round.
    [[nodiscard]] virtual bool has_written_near(std::uint64_t address) const = 0;
    /// A CTA lets the next kernel start only after it has waited for the previous one.
    virtual void note_trigger_after_wait() = 0;
  };

  GlobalLog(Cluster& cluster, Ordering& ordering, Sink& sink);
  ~GlobalLog() override;

  /// Hands what has been collected to the sink.
  void flush();

  [[nodiscard]] bool watches(Space space) const override { return space == Space::global; }
  void on_access(const Access& access) override;
  void on_sync(const Sync& sync) override;
  void on_cta_exit(const Cta& cta) override;

 private:
  static constexpr std::uint32_t kNoValues = UINT32_MAX;

  struct Entry {
    Piece piece;
    std::uint32_t access = 0;
    std::uint32_t values = kNoValues;
  };

  std::uint32_t intern(const Access& access, const Range& first);
  bool is_past_sample(const Access& access);
  void add_entries(std::uint32_t access, std::span<const Range> ranges, bool stores);
  void merge_reads(std::size_t first);
  void trigger(int cta, const VectorClock& clock);

  Cluster& cluster_;
  Ordering& ordering_;
  Sink& sink_;
  std::shared_ptr<ClusterRecord> record_;
  std::vector<GlobalAccess> accesses_;
  std::vector<Entry> entries_;
  std::vector<std::array<std::byte, kGranuleBytes>> values_;
  /// Small caches of indices, by which a loop's repeated reads share an access and an entry.
  std::vector<std::uint32_t> recent_accesses_;
  std::vector<std::uint32_t> recent_reads_;
  std::unordered_map<const Op*, std::uint64_t> gathered_;  // How many lanes' gathers were logged.
  const Op* observing_op_ = nullptr;
  std::uint32_t triggered_ctas_ = 0;
  std::map<std::pair<int, std::uint64_t>, Snapshot> map_acquires_;  // By CTA and address.
};

}  // namespace sim
