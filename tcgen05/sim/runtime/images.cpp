// The part of Device that holds the program's code.

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "sim/instructions/instruction_set.hpp"
#include "sim/ptx/fatbin.hpp"
#include "sim/ptx/parser.hpp"
#include "sim/runtime/device.hpp"

namespace sim {
namespace {

void require_runnable(const ptx::Module& syntax, int arch) {
  const auto target = ptx::Target::named(syntax.target);
  if (target && target->runs_on(arch)) return;
  const auto* other = std::ranges::find_if(
      kArchs, [&](const Arch& known) { return target && target->runs_on(known.version); });
  throw Unsupported(
      fmt::format("{0}: PTX for {1} does not run on sm_{2}a; {3}compile it for sm_{2}a",
                  syntax.name, syntax.target, arch,
                  other == kArchs.end() ? "" : fmt::format("pass --arch {}, or ", other->name)));
}

// Without a folder, nobody can look up the PTX lines in a finding, so its name carries a hint.
ptx::Module parse_embedded(std::string text, const std::string& folder) {
  if (folder.empty())
    return ptx::parse_module("<PTX; compile with -lineinfo for source lines, or pass --ptx-folder>",
                             std::move(text));
  const std::string path = fmt::format("{}/{:016x}.ptx", folder, std::hash<std::string>{}(text));
  if (const std::ifstream kept(path, std::ios::binary); kept.is_open()) {
    text = (std::ostringstream() << kept.rdbuf()).str();
  } else if (!(std::ofstream(path, std::ios::binary) << text << std::flush)) {
    throw Unsupported(fmt::format("cannot write {}: {}", path, std::strerror(errno)));
  }
  return ptx::parse_module(path, std::move(text));
}

}  // namespace

Image& Device::add_image(const void* wrapper) { return images_.emplace_back(ptx::unwrap(wrapper)); }

Image& Device::load(const std::string& name, std::string_view code) {
  ptx::Module syntax = ptx::parse_module(name, ptx::ptx_in(name, code, options().arch));
  require_runnable(syntax, options().arch);
  auto module =
      std::make_unique<Module>(std::move(syntax), memory_, options().arch, find_instruction);
  return images_.emplace_back(nullptr, std::move(module));
}

Image& Device::load_image(const void* code) { return load("<loaded PTX>", ptx::image_at(code)); }

Image& Device::load_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string code;
  for (char block[1 << 16]; file && code.size() <= ptx::kMaxPtxBytes;)
    code.append(block, file.read(block, sizeof block).gcount());
  require(file.good() || file.eof(), fmt::format("cannot read {}: {}", path, std::strerror(errno)),
          cudaErrorFileNotFound);
  return load(path, code);
}

Image& Device::image(const void* handle) {
  const auto found = std::find_if(images_.rbegin(), images_.rend(),
                                  [&](const Image& image) { return &image == handle; });
  require(found != images_.rend(), cudaErrorInvalidResourceHandle);
  return *found;
}

std::vector<cudaKernel_t> Device::kernels_of(Image& image) {
  std::vector<cudaKernel_t> handles;
  for (const auto& [name, function] : module_of(image).syntax().functions) {
    if (!function.is_entry || function.body.empty()) continue;
    handles.push_back(reinterpret_cast<cudaKernel_t>(const_cast<ptx::Function*>(&function)));
    registrations_.try_emplace(handles.back(),
                               Registration{.image = &image, .name = std::string(name)});
  }
  return handles;
}

void Device::add(const void* host_address, Image& image, const char* name) {
  registrations_.insert_or_assign(host_address, Registration{.image = &image, .name = name});
}

Registration& Device::find(const void* host_address, cudaError_t if_unknown) {
  const auto found = registrations_.find(host_address);
  require(found != registrations_.end(), if_unknown);
  return found->second;
}

Module& Device::module_of(Image& image) {
  if (!image.module) {
    std::string text = ptx::extract_ptx(ptx::fatbin_at(image.fatbin), options().arch);
    image.module = std::make_unique<Module>(parse_embedded(std::move(text), session_.ptx_folder),
                                            memory_, options().arch, find_instruction);
  }
  return *image.module;
}

const Program& Device::program_of(Registration& kernel) {
  // Frames are larger here than ptxas makes them, since they hold every register and argument.
  constexpr std::uint64_t kFrameGrowth = 16;
  Module& module = module_of(*kernel.image);
  module.raise_recursion_bytes(kFrameGrowth *
                               std::min<std::uint64_t>(limits_[cudaLimitStackSize], UINT32_MAX));
  const Program* program = module.kernel(kernel.name);
  if (program == nullptr)
    throw Unsupported(
        fmt::format("the PTX for this --arch has no kernel {}", readable(kernel.name)));
  return *program;
}

std::span<std::byte> Device::storage_of(const Registration& variable, cudaError_t if_unknown) {
  const auto storage = module_of(*variable.image).variable(variable.name);
  if (!storage)
    throw ApiError{.code = if_unknown, .reason = "the PTX has no variable " + variable.name};
  return *storage;
}

}  // namespace sim
