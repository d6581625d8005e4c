#include "sim/runtime/registry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "sim/ptx/fatbin.hpp"
#include "sim/runtime/api_error.hpp"

namespace sim {

Registry::Registry(const Session& session, GlobalMemory& memory, Reporter& reporter)
    : session_(session), memory_(memory), reporter_(reporter) {
  add_source([](const ptx::Cubin& cubin) { return cubin.debug_ptx(); });
}

void Registry::add_source(ptx::PtxSource source) {
  sources_.insert(sources_.begin(), std::move(source));
}

Image& Registry::add_image(const void* wrapper) {
  return images_.emplace_back(session_, memory_, wrapper);
}

Image& Registry::load_image(const void* code) {
  return images_.emplace_back(session_, memory_, "", ptx::image_at(code), sources_);
}

Image& Registry::load_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string code;
  for (char block[1 << 16]; file && code.size() <= ptx::kMaxImageBytes;)
    code.append(block, file.read(block, sizeof block).gcount());
  require(file.good() || file.eof(), fmt::format("cannot read {}: {}", path, std::strerror(errno)),
          cudaErrorFileNotFound);
  return images_.emplace_back(session_, memory_, path, code, sources_);
}

Image& Registry::image(const void* handle) {
  const auto found = std::find_if(images_.rbegin(), images_.rend(),
                                  [&](const Image& image) { return &image == handle; });
  require(found != images_.rend(), cudaErrorInvalidResourceHandle);
  return *found;
}

void Registry::add_kernel(const void* host_address, Image& image, const std::string& name) {
  kernels_.erase(host_address);  // A library that was unloaded may have had this address.
  kernels_.try_emplace(host_address, image, name, session_.options, reporter_);
}

std::vector<cudaKernel_t> Registry::kernels_of(Image& image) {
  std::vector<cudaKernel_t> handles;
  for (const auto& [name, function] : image.module().syntax().functions) {
    if (!function.is_entry || function.body.empty()) continue;
    handles.push_back(reinterpret_cast<cudaKernel_t>(const_cast<ptx::Function*>(&function)));
    if (!kernels_.contains(handles.back())) add_kernel(handles.back(), image, std::string(name));
  }
  return handles;
}

Kernel& Registry::kernel(const void* handle) {
  const auto found = kernels_.find(handle);
  require(found != kernels_.end(), cudaErrorInvalidDeviceFunction);
  return found->second;
}

void Registry::add_variable(const void* host_address, Image& image, const std::string& name) {
  variables_.insert_or_assign(host_address, Variable{.image = &image, .name = name});
}

std::span<std::byte> Registry::variable(const void* host_address) {
  const auto found = variables_.find(host_address);
  require(found != variables_.end(), cudaErrorInvalidSymbol);
  return variable(*found->second.image, found->second.name);
}

std::span<std::byte> Registry::variable(Image& image, const std::string& name,
                                        cudaError_t if_unknown) {
  const auto storage = image.module().variable(name);
  if (!storage) throw ApiError{.code = if_unknown, .reason = "the PTX has no variable " + name};
  return *storage;
}

}  // namespace sim
