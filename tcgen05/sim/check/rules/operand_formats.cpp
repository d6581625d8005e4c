#include <fmt/core.h>

#include "sim/check/rules/rules.hpp"

// An MMA that reads an operand in another format than it was written in computes garbage.
namespace sim {
namespace {

std::string name_of(const Swizzle& swizzle) {
  if (swizzle.is_none()) return "no swizzle";
  return fmt::format(
      "the {}-byte swizzle{}", swizzle.row_bytes,
      swizzle.atom_bytes == 16 ? "" : fmt::format(" with {}-byte atoms", swizzle.atom_bytes));
}

class OperandFormats final : public ConflictCheck {
 public:
  explicit OperandFormats(Cluster& cluster) : cluster_(cluster) {}

  void on_conflict(const AccessRecord& later, const Conflict& conflict) override {
    const AccessRecord& earlier = *conflict.earlier;
    if (later.view.role != Role::operand) return;
    const auto report = [&](std::string_view rule, const std::string& problem, const char* fix) {
      cluster_.report(
          {.rule = std::string(rule),
           .message = fmt::format("{} {}", describe(conflict.place, later.site), problem),
           .parties = {later.party(), earlier.party("earlier")},
           .fix = fix});
    };
    if (earlier.view.role == Role::accumulator && later.view.element_bits < 32 &&
        cluster_.is_first("accumulator-as-operand", later.site.op, earlier.site.op)) {
      report("accumulator-as-operand",
             fmt::format("hold one {}-bit sum each, but are read as packed {}-bit elements of A",
                         earlier.view.element_bits, later.view.element_bits),
             "load the sums, convert and pack them in registers, and store those as A");
    }
    if (earlier.view.swizzle && later.view.swizzle && earlier.view.swizzle != later.view.swizzle &&
        cluster_.is_first("swizzle-mismatch", later.site.op, earlier.site.op)) {
      report("swizzle-mismatch",
             fmt::format("were written with {}, but are read with {}",
                         name_of(*earlier.view.swizzle), name_of(*later.view.swizzle)),
             "give the tensor map and the descriptor the same swizzle");
    }
  }

 private:
  Cluster& cluster_;
};

}  // namespace

std::unique_ptr<ConflictCheck> make_operand_format_check(Cluster& cluster) {
  return std::make_unique<OperandFormats>(cluster);
}

}  // namespace sim
