#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/check/order/names.hpp"
#include "sim/check/rules/rules.hpp"
#include "sim/check/rules/taint.hpp"

// Kernels often load past their data and then drop the value. So a read of memory that nothing has
// written is followed, and reported where its value matters: in a branch, an address or the output.
namespace sim {
namespace {

constexpr std::string_view kRule = "unwritten-read";

bool holds_poisoned_word(const Range& range) {
  for (std::uint64_t at = 0; range.values != nullptr && at + 4 <= range.end - range.begin;
       at += 4) {
    std::uint32_t word = 0;
    std::memcpy(&word, range.values + at, sizeof word);
    if (looks_poisoned(word)) return true;
  }
  return false;
}

class UnwrittenReads final : public Observer {
 public:
  UnwrittenReads(Cluster& cluster, const WrittenMemory& written)
      : cluster_(cluster), written_(written), shared_(cluster.ctas().size()) {}

  [[nodiscard]] bool watches(Space /*space*/) const override { return true; }

  /// A read of shared or tensor memory that nothing has written.
  void on_unwritten(const AccessRecord& read, const Range& place) {
    const Id source = source_for(read.site, place, read.kind, read.view.role);
    if (read.view.role == Role::accumulator) {
      report(source, Severity::error, "the sums are garbage");
    } else if (read.kind == Access::Kind::update) {
      report(source, Severity::warning, "the atomic's result is garbage");
    } else if (!read.interval.completion || read.interval.is_on(Unit::tmem_load)) {
      registers(*read.site.warp)
          .taint_results(*read.site.op,
                         place.threads != 0 && read.site.op->convergence == Convergence::none
                             ? place.threads
                             : read.site.lanes,
                         source);
    } else if (read.interval.is_on(Unit::bulk_store)) {
      bulk_store_source_ = source;
    } else {
      report(source, Severity::warning, "whatever depends on them is garbage");
      mma_source_ = source;
    }
  }

  void on_issue(const Operation& /*operation*/) override { bulk_store_source_ = 0; }

  void on_step(const Site& site) override {
    const auto warp = warps_.find(site.warp);
    if (warp == warps_.end()) return;
    uses_ = warp->second.step(site);
    stepped_ = site;
    if (uses_.control.lanes != 0)
      report(uses_.control.source, Severity::warning, "their value decides a branch or an address",
             &site);
  }

  void on_access(const Access& access) override {
    const bool is_stepped = access.site.warp == stepped_.warp && access.site.op == stepped_.op;
    const Taint stored = is_stepped && access.kind != Access::Kind::read ? uses_.stored : Taint{};
    if (access.ranges.front().space == Space::global) {
      if (access.kind != Access::Kind::write) read_global(access);
      if (access.kind != Access::Kind::read) write_global(access, stored);
    } else if (!sources_.empty()) {
      if (access.kind == Access::Kind::read) read_on_chip(access);
      if (access.kind != Access::Kind::read) write_on_chip(access, stored);
    }
    if (access.kind != Access::Kind::read) stepped_ = {};
  }

 private:
  using Id = std::uint8_t;  // Counts the sources from 1.

  struct Source {
    Site site;
    Range place;
    Access::Kind kind;
    Role role;
  };

  Id source_for(const Site& site, const Range& place, Access::Kind kind, Role role) {
    const auto known = std::ranges::find_if(sources_, [&](const Source& source) {
      return source.site.op == site.op && source.role == role;
    });
    if (known != sources_.end()) return static_cast<Id>(known - sources_.begin() + 1);
    if (sources_.size() == UINT8_MAX) sources_.pop_back();
    sources_.push_back({.site = site, .place = place, .kind = kind, .role = role});
    return static_cast<Id>(sources_.size());
  }

  RegisterTaint& registers(Warp& warp) { return warps_.try_emplace(&warp, warp).first->second; }

  static const char* fix_for(const Source& source) {
    if (source.role == Role::accumulator) return "turn accumulation off for the first MMA";
    if (source.place.space == Space::global)
      return "write them first, with cudaMemset if they should start as zeros";
    if (source.place.space == Space::shared)
      return "write them first, with zeros if their values do not matter";
    return "write them first; a warp's tcgen05.st reaches only its own 32 lanes, so all 128 take "
           "four warps";
  }

  void report(Id id, Severity severity, std::string_view effect, const Site* use = nullptr) {
    const Source& source = sources_[id - 1];
    // One finding of each severity is enough for a read.
    if (!cluster_.is_first(kRule, source.site.op,
                           severity == Severity::error ? source.site.op : nullptr))
      return;
    const Range& place = source.place;
    Finding finding{
        .rule = std::string(kRule),
        .severity = severity,
        .message = fmt::format("some or all of {} are read, but were never written, and {}",
                               place.space == Space::global
                                   ? name_global(cluster_.launch(), place.begin, place.end)
                                   : describe(place, source.site),
                               effect),
        .parties = {source.site.party(describe_access(source.kind, source.role))},
        .fix = fix_for(source)};
    if (use != nullptr) finding.parties.push_back(use->party("uses the value"));
    cluster_.report(std::move(finding));
  }

  // Fresh global memory is often zero on a card, so such a kernel may seem to work.
  void report_output(Id source, bool is_poison, const Site& store) {
    const bool is_garbage = is_poison && sources_[source - 1].place.space != Space::global;
    report(source, is_garbage ? Severity::error : Severity::warning,
           "the result is stored to global memory", &store);
  }

  [[nodiscard]] bool is_unwritten(std::uint64_t address, std::byte value) const {
    return value == kPoison && !own_writes_.has_written_poison(address) &&
           !written_.has_written_poison(address) && written_.is_in_noted_allocation(address) &&
           cluster_.launch().memory->require(address, 1).kind == GlobalMemory::Kind::device;
  }

  // Protocols such as a lock may be built to start from any value, so atomic loads, exchanges and
  // compare-and-swaps are left alone.
  static bool tolerates_any_value(const Access& access) {
    const auto has = [&](std::string_view word) {
      return access.site.op->mnemonic.find(word) != std::string_view::npos;
    };
    return access.kind == Access::Kind::read ? access.view.is_strong && !has(".volatile")
                                             : has(".exch") || has(".cas");
  }

  void read_global(const Access& access) {
    LaneMask lanes = 0;
    const Range* first = nullptr;
    for (const Range& range : access.ranges) {
      if (range.space != Space::global) continue;
      const auto is_unwritten_at = [&](std::uint64_t address) {
        return is_unwritten(address, range.values != nullptr ? range.values[address - range.begin]
                                                             : cluster_.stores().at(address));
      };
      if (!is_unwritten_at(range.begin) && !is_unwritten_at(range.end - 1)) continue;
      // The lanes of an atomic take turns, so a later one finds what an earlier one has written.
      if (access.kind == Access::Kind::update &&
          std::any_of(access.ranges.data(), &range,
                      [&](const Range& earlier) { return earlier.begin == range.begin; }))
        continue;
      lanes |= range.threads;
      if (first == nullptr) first = &range;
    }
    if (first == nullptr || tolerates_any_value(access) || access.view.role == Role::tensor_map)
      return;
    const Id source = source_for(access.site, *first, access.kind, access.view.role);
    if (access.kind == Access::Kind::update) {
      report(source, Severity::warning, "the atomic's result is garbage");
    } else if (access.operation != 0) {
      copy_source_ = source;
      if (mma_source_ == 0) mma_source_ = source;
    } else {
      registers(*access.site.warp).taint_results(*access.site.op, lanes, source);
    }
  }

  void write_global(const Access& access, Taint stored) {
    const bool is_merged_at_once = cluster_.between_rounds() != nullptr;
    for (const Range& range : access.ranges) {
      if (range.space != Space::global || is_merged_at_once) continue;
      if (access.kind == Access::Kind::write && range.values != nullptr) {
        own_writes_.note_write(range.begin, {range.values, range.end - range.begin});
      } else {
        own_writes_.note_write(range.begin, range.end);
      }
    }
    if (stored.lanes != 0) report_output(stored.source, uses_.stores_poison, access.site);
    // A tensor map may clip the garbage, so only the values that are stored count.
    if (access.operation == 0 || bulk_store_source_ == 0) return;
    if (access.kind == Access::Kind::update ||
        std::ranges::any_of(access.ranges, holds_poisoned_word))
      report_output(bulk_store_source_, access.kind == Access::Kind::write, access.site);
  }

  [[nodiscard]] Id source_in(const Range& range) const {
    const std::vector<Id>& bytes = shared_[range.cta];
    if (range.space != Space::shared || bytes.empty()) return 0;
    return std::ranges::max(std::span(bytes).subspan(range.begin, range.end - range.begin));
  }

  void read_on_chip(const Access& access) {
    const Op& op = *access.site.op;
    Id source = 0;
    for (const Range& range : access.ranges) source = std::max(source, source_in(range));
    if (access.operation == 0) {
      if (source == 0) source = copy_source_;
      if (source != 0) registers(*access.site.warp).taint_results(op, access.site.lanes, source);
    } else if (access.view.role == Role::data && access.proxy == Proxy::async) {
      bulk_store_source_ = std::max(bulk_store_source_, source);
    } else if (source != 0 && mma_source_ == 0) {
      mma_source_ = source;
    }
    const bool gives_sums =
        access.operation != 0 && !op.args.empty() && std::ranges::any_of(op.args, &Arg::written);
    if (gives_sums && mma_source_ != 0)
      registers(*access.site.warp).taint_results(op, kAllLanes, mma_source_);
  }

  void write_on_chip(const Access& access, Taint stored) {
    const bool is_collective = access.site.op->convergence != Convergence::none;
    for (const Range& range : access.ranges) {
      if (range.space != Space::shared) continue;
      const bool is_tainted = (stored.lanes & (is_collective ? kAllLanes : range.threads)) != 0;
      std::vector<Id>& bytes = shared_[range.cta];
      if (is_tainted) bytes.resize(cluster_.cta(range.cta).all_shared().size());
      if (!bytes.empty())
        std::memset(&bytes[range.begin], is_tainted ? stored.source : 0, range.end - range.begin);
    }
  }

  Cluster& cluster_;
  const WrittenMemory& written_;  // As of the last round.
  WrittenMemory own_writes_;
  std::vector<Source> sources_;
  std::unordered_map<const Warp*, RegisterTaint> warps_;
  std::vector<std::vector<Id>> shared_;  // For each CTA and byte; empty until a tainted store.
  Id mma_source_ = 0;                    // To blame for NaNs that MMAs produce.
  Id copy_source_ = 0;        // To blame for poison that copies brought to shared memory.
  Id bulk_store_source_ = 0;  // Of the operation that is being issued.
  Site stepped_;
  RegisterTaint::Uses uses_;  // Of that op.
};

class Forwarder final : public ConflictCheck {
 public:
  explicit Forwarder(UnwrittenReads& check) : check_(check) {}
  void on_unwritten(const AccessRecord& read, const Range& place) override {
    check_.on_unwritten(read, place);
  }

 private:
  UnwrittenReads& check_;
};

}  // namespace

std::unique_ptr<Observer> make_unwritten_read_check(Cluster& cluster, ShadowMemory& shadow,
                                                    const WrittenMemory& written) {
  auto check = std::make_unique<UnwrittenReads>(cluster, written);
  shadow.add(std::make_unique<Forwarder>(*check));
  return check;
}

}  // namespace sim
