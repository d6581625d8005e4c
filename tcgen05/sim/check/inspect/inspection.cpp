#include "sim/check/inspect/inspection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "sim/check/order/shadow_memory.hpp"
#include "sim/io/npy.hpp"
#include "sim/numerics/dot_product.hpp"

namespace sim {
namespace {

bool begins_with_any(const Op& op, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(
      prefixes, [&](std::string_view prefix) { return op.mnemonic.starts_with(prefix); });
}

bool is_mma(const Op& op) { return begins_with_any(op, {"tcgen05.mma", "wgmma.mma_async"}); }

bool only_computes(const Op& op) {
  return op.mnemonic.starts_with("ld.param") ||
         !begins_with_any(op, {"ld", "st", "atom", "red", "cp.", "bar", "mbarrier", "fence",
                               "tcgen05", "wgmma"});
}

template <class T>
void append(npy::Array& array, std::span<const T> row) {
  std::ranges::copy(std::as_bytes(row), std::back_inserter(array.data));
}

// Adds `count` rows to a matrix whose columns run along K.
void append_rows(npy::Array& matrix, const Factors& factors, int count, int depth) {
  matrix.shape = {matrix.shape[0] + count, depth};
  for (int row = 0; row < count; ++row) {
    for (int k = 0; k < depth; ++k) append<float>(matrix, {&factors.values[k][row], 1});
  }
}

class Inspector final : public Observer {
 public:
  Inspector(const InspectionPlan& plan, std::uint64_t& visits, Cta& cta, ShadowMemory& shadow)
      : plan_(plan), visits_(visits), cta_(cta), shadow_(shadow) {}

  void on_issue(const Operation& operation) override { last_issued_ = operation.id; }

  void on_breakpoint(const Site& site) override {
    if (site.cta() != cta_.rank() || ++visits_ != plan_.visit) return;
    if (plan_.dumps_operands) awaited_mma_ = last_issued_;
    std::vector<npy::File> files;
    if (plan_.dumps_tmem) files.push_back({.path = path_of("tmem"), .array = tensor_memory()});
    if (plan_.dumps_shared) files.push_back({.path = path_of("shared"), .array = shared_memory()});
    if (!files.empty()) save(site, files);
    for (const auto& [lane, column] : plan_.cells)
      name_writer(site, cell_range(cta_.rank(), lane, 1, column, 1),
                  fmt::format("lane {}, column {} of tensor memory", lane, column));
    for (const std::uint64_t address : plan_.shared_addresses)
      name_writer(
          site, {.space = Space::shared, .cta = cta_.rank(), .begin = address, .end = address + 1},
          fmt::format("shared address {}", address));
  }

  // A pair's product comes in two halves, which have the same B.
  void on_product(const Product& product) override {
    if (product.operation.id != awaited_mma_) return;
    append_rows(a_, product.a, product.m, product.a_depth);
    if (b_.data.empty()) append_rows(b_, product.b, product.n, product.b_depth);
  }

  void on_completion(const Operation& operation) override {
    if (operation.id == awaited_mma_ && !a_.data.empty())
      save(operation.site,
           {{.path = path_of("a"), .array = a_}, {.path = path_of("b"), .array = b_}});
  }

 private:
  [[nodiscard]] std::filesystem::path path_of(const std::string& name) const {
    return std::filesystem::path(plan_.folder) / (name + ".npy");
  }

  npy::Array tensor_memory() {
    npy::Array array{.dtype = "<u4", .shape = {kTmemLanes, kTmemColumns}, .data = {}};
    for (int lane = 0; lane < kTmemLanes; ++lane)
      append<std::uint32_t>(array, {cta_.tmem()[lane], kTmemColumns});
    return array;
  }

  npy::Array shared_memory() {
    const std::span<const std::byte> bytes = cta_.all_shared();
    return {.dtype = "|u1", .shape = {std::ssize(bytes)}, .data = {bytes.begin(), bytes.end()}};
  }

  void tell(std::string message, std::vector<Party> parties) {
    cta_.cluster().report({.rule = std::string(kInspectionRule),
                           .severity = Severity::note,
                           .message = std::move(message),
                           .parties = std::move(parties)});
  }

  void save(const Site& site, const std::vector<npy::File>& files) {
    try {
      npy::write(files);
      tell("wrote " + files.front().path.string() +
               (files.size() > 1 ? " and " + files.back().path.string() : ""),
           {site.party()});
    } catch (const std::runtime_error& error) {
      cta_.cluster().report(Unsupported(error.what()).finding());
    }
  }

  void name_writer(const Site& site, const Range& place, const std::string& name) {
    const bool exists = place.space == Space::tensor || place.begin < cta_.all_shared().size();
    const AccessRecord* writer = exists ? shadow_.last_writer(place) : nullptr;
    if (writer == nullptr)
      return tell(name + (exists ? " has not been written" : " does not exist"),
                  {site.party("is the line given to --at")});
    tell(name + (writer->view.role == Role::freed ? " has been freed" : " has been written"),
         {writer->site.party("is the last writer"), site.party("is the line given to --at")});
  }

  const InspectionPlan& plan_;
  std::uint64_t& visits_;
  Cta& cta_;
  ShadowMemory& shadow_;
  AsyncId last_issued_ = 0;
  AsyncId awaited_mma_ = 0;
  npy::Array a_{.dtype = "<f4", .shape = {0, 0}, .data = {}};
  npy::Array b_ = a_;
};

}  // namespace

std::set<const Op*> Inspection::breakpoints_in(const Program& program) const {
  std::set<const Op*> ops;
  if (plan_.place.file.empty() || visits_ >= plan_.visit) return ops;
  for (const Op& op : program.ops) {
    if ((!plan_.dumps_operands || is_mma(op)) && plan_.place.holds(program.inline_stack(op)))
      ops.insert(&op);
  }
  const auto computes = [](const Op* op) { return only_computes(*op); };
  if (!std::ranges::all_of(ops, computes)) std::erase_if(ops, computes);
  return ops;
}

std::unique_ptr<Observer> Inspection::observer_for(Cluster& cluster, ShadowMemory& shadow) {
  const auto cta = std::ranges::find(cluster.ctas(), plan_.cta, &Cta::index);
  if (cluster.launch().breakpoints.empty() || cta == cluster.ctas().end()) return nullptr;
  return std::make_unique<Inspector>(plan_, visits_, *cta, shadow);
}

}  // namespace sim
