#pragma once

#include <deque>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sim/runtime/kernel.hpp"

namespace sim {

/// The program's device code: its images, and the kernels and variables that it knows by a host
/// address. Images stay until the program ends, so that a stale handle cannot crash it.
class Registry {
 public:
  Registry(const Session& session, GlobalMemory& memory, Reporter& reporter);

  /// Takes nvcc's wrapper of a fatbin, which must stay.
  Image& add_image(const void* wrapper);
  /// Takes PTX text, a fatbin or a cubin, which the caller may then free.
  Image& load_image(const void* code);
  Image& load_file(const std::string& path);
  Image& image(const void* handle);
  /// It is asked before those that were added earlier.
  void add_source(ptx::PtxSource source);

  void add_kernel(const void* host_address, Image& image, const std::string& name);
  std::vector<cudaKernel_t> kernels_of(Image& image);
  Kernel& kernel(const void* handle);

  void add_variable(const void* host_address, Image& image, const std::string& name);
  std::span<std::byte> variable(const void* host_address);
  static std::span<std::byte> variable(Image& image, const std::string& name,
                                       cudaError_t if_unknown = cudaErrorInvalidSymbol);

 private:
  struct Variable {
    Image* image;
    std::string name;
  };

  const Session& session_;
  GlobalMemory& memory_;
  Reporter& reporter_;
  std::vector<ptx::PtxSource> sources_;
  std::deque<Image> images_;
  std::map<const void*, Kernel> kernels_;
  std::map<const void*, Variable> variables_;
};

}  // namespace sim
