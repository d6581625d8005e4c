#include "sim/ptx/ptx_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "sim/findings/finding.hpp"
#include "sim/ptx/fatbin.hpp"
#include "sim/session/options.hpp"

namespace sim::ptx {
namespace {

using Entries = std::vector<FatbinEntry>;

std::optional<std::string> ask(std::span<const PtxSource> sources, const Cubin& cubin) {
  for (const PtxSource& source : sources) {
    if (auto text = source(cubin)) return text;
  }
  return std::nullopt;
}

const FatbinEntry* best_entry(const Entries& entries, FatbinEntry::Kind kind, int arch) {
  const FatbinEntry* best = nullptr;
  for (const FatbinEntry& entry : entries) {
    // Machine code, unlike PTX, never runs on a later family.
    const bool runs = entry.target.runs_on(arch) &&
                      (kind == FatbinEntry::Kind::ptx || entry.target.version / 10 == arch / 10);
    if (entry.kind == kind && runs && (best == nullptr || entry.target > best->target))
      best = &entry;
  }
  return best;
}

// The target of the PTX that a cubin was assembled from. Only its version is recorded.
Target source_target(const Cubin& cubin, const Target& own) {
  const int version = cubin.source_version().value_or(own.version);
  if (version == own.version) return own;
  const bool is_family = own.scope != Target::Scope::portable && version / 10 == own.version / 10;
  return {.scope = is_family ? Target::Scope::family : Target::Scope::portable, .version = version};
}

[[noreturn]] void refuse(const Entries& entries, const Target& wanted, const std::string& why) {
  std::vector<std::string> targets;
  for (const FatbinEntry& entry : entries) {
    if (entry.kind == FatbinEntry::Kind::ptx) targets.push_back("compute_" + entry.target.suffix());
  }
  throw Unsupported(fmt::format(
      "{0}the program has {1}; compile it with -gencode arch=compute_{2},code=compute_{2}{3}", why,
      targets.empty() ? "no PTX" : fmt::format("PTX only for {}", fmt::join(targets, ", ")),
      wanted.suffix(), targets.empty() || !why.empty() ? "" : ", or choose another --arch"));
}

std::string_view after_target(std::string_view text) {
  return text.substr(std::min(text.find('\n', text.find("\n.target") + 1), text.size()));
}

// `nvcc -arch=sm_90a` adds portable PTX to its sm_90a code, and any later GPU would run that. If
// the two differ, a clean run would say nothing about the code that the program was written for.
void require_nothing_passed_over(const Entries& entries, const Target& chosen,
                                 std::string_view text, int arch) {
  for (const FatbinEntry& entry : entries) {
    if (chosen.scope != Target::Scope::portable || entry.target.version != chosen.version ||
        entry.target == chosen)
      continue;
    const auto twin = std::ranges::find_if(entries, [&](const FatbinEntry& other) {
      return other.kind == FatbinEntry::Kind::ptx && other.target == entry.target;
    });
    if (twin != entries.end() && after_target(twin->contents()) == after_target(text)) continue;
    const Arch* other = first_arch_that([&](int version) { return entry.target.runs_on(version); });
    throw Unsupported(fmt::format(
        "the program's code for sm_{0} does not run on sm_{1}a, and its PTX for compute_{2} may "
        "lack parts of that; {3}compile it with -gencode arch=compute_{1}a,code=compute_{1}a",
        entry.target.suffix(), arch, chosen.suffix(),
        other == nullptr ? "" : fmt::format("pass --arch {}, or ", other->name)));
  }
}

Code select_from_fatbin(const Entries& entries, int arch, std::span<const PtxSource> sources) {
  const FatbinEntry* ptx = best_entry(entries, FatbinEntry::Kind::ptx, arch);
  const FatbinEntry* machine_code = best_entry(entries, FatbinEntry::Kind::cubin, arch);
  if (machine_code == nullptr) {
    if (ptx == nullptr) refuse(entries, {.scope = Target::Scope::exact, .version = arch}, "");
    std::string text = ptx->contents();
    require_nothing_passed_over(entries, ptx->target, text, arch);
    return {.ptx = std::move(text)};
  }
  Cubin cubin(machine_code->contents());
  const Target wanted = source_target(cubin, machine_code->target);
  if (ptx != nullptr && ptx->target == wanted)
    return {.ptx = ptx->contents(), .cubin = std::move(cubin)};
  if (ptx != nullptr && ptx->target > wanted) return {.ptx = ptx->contents()};
  if (auto text = ask(sources, cubin)) return {.ptx = std::move(*text), .cubin = std::move(cubin)};
  refuse(entries, wanted,
         fmt::format("a GPU would run the machine code for sm_{}, but ",
                     machine_code->target.suffix()));
}

}  // namespace

Code select_code(std::string_view image, int arch, std::span<const PtxSource> sources) {
  if (image.size() > kMaxImageBytes) throw Unsupported("it is larger than 1 GiB");
  if (is_fatbin(image)) return select_from_fatbin(entries_of(image), arch, sources);
  if (!is_cubin(image))
    return {.ptx = std::string(image.substr(0, image.find_last_not_of('\0') + 1))};
  Cubin cubin{std::string(image)};
  if (auto text = ask(sources, cubin)) return {.ptx = std::move(*text), .cubin = std::move(cubin)};
  throw Unsupported(
      "it is machine code, with no PTX; compile it with -ptx, or with -lineinfo, which keeps a "
      "copy");
}

}  // namespace sim::ptx
