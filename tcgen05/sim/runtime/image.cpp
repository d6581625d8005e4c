#include "sim/runtime/image.hpp"

#include <fmt/core.h>

#include <cstring>
#include <fstream>
#include <sstream>

#include "sim/instructions/instruction_set.hpp"
#include "sim/ptx/fatbin.hpp"
#include "sim/ptx/parser.hpp"

namespace sim {
namespace {

void require_runnable(const ptx::Module& syntax, int arch) {
  const auto target = ptx::Target::named(syntax.target);
  if (target && target->runs_on(arch)) return;
  const Arch* other =
      first_arch_that([&](int version) { return target && target->runs_on(version); });
  throw Unsupported(
      fmt::format("{0}: PTX for {1} does not run on sm_{2}a; {3}compile it for sm_{2}a",
                  syntax.name, syntax.target, arch,
                  other == nullptr ? "" : fmt::format("pass --arch {}, or ", other->name)));
}

}  // namespace

Image::Image(const Session& session, GlobalMemory& memory, const void* fatbin)
    : session_(session), memory_(memory), origin_(Origin::embedded), fatbin_(fatbin) {}

Image::Image(const Session& session, GlobalMemory& memory, const std::string& path,
             std::string_view code, std::span<const ptx::PtxSource> sources)
    : session_(session), memory_(memory), origin_(path.empty() ? Origin::memory : Origin::file) {
  const std::string name = path.empty() ? "<loaded PTX>" : path;
  ptx::Code selected;
  try {
    selected = ptx::select_code(code, session.options.arch, sources);
  } catch (const Unsupported& refusal) {
    throw Unsupported(fmt::format("{}: {}", name, refusal.what()));
  }
  path.empty() ? install_kept(std::move(selected), name) : install(name, std::move(selected));
}

void Image::install(const std::string& name, ptx::Code code) {
  ptx::Module syntax = ptx::parse_module(name, std::move(code.ptx));
  require_runnable(syntax, session_.options.arch);
  module_ =
      std::make_unique<Module>(std::move(syntax), memory_, session_.options.arch, find_instruction);
  cubin_ = std::move(code.cubin);
}

// For PTX that has no file of its own. With --ptx-folder it gets one, which the user may have
// edited.
void Image::install_kept(ptx::Code code, const std::string& nameless) {
  if (session_.ptx_folder.empty()) return install(nameless, std::move(code));
  const std::string path =
      fmt::format("{}/{:016x}.ptx", session_.ptx_folder, std::hash<std::string>{}(code.ptx));
  if (const std::ifstream kept(path, std::ios::binary); kept.is_open()) {
    code.ptx = (std::ostringstream() << kept.rdbuf()).str();
  } else if (!(std::ofstream(path, std::ios::binary) << code.ptx << std::flush)) {
    const std::string reason = std::strerror(errno);
    std::remove(path.c_str());  // Or the next run would take the fragment for an edit.
    throw Unsupported(fmt::format("cannot write {}: {}", path, reason));
  }
  install(path, std::move(code));
}

// No PtxSource is asked for embedded code. Its owner can rebuild it with PTX, which has source
// lines.
Module& Image::module() {
  if (!module_) {
    install_kept(ptx::select_code(ptx::image_at(fatbin_), session_.options.arch),
                 "<PTX; compile with -lineinfo for source lines, or pass --ptx-folder>");
  }
  return *module_;
}

const std::optional<ptx::Cubin>& Image::cubin() {
  module();
  return cubin_;
}

}  // namespace sim
