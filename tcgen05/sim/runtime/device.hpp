#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "sim/machine/launch.hpp"
#include "sim/machine/module.hpp"
#include "sim/report.hpp"
#include "sim/session.hpp"

namespace sim {

/// A fatbin that the program registered, or PTX that it loaded. A fatbin is read when something in
/// it is first used.
struct Image {
  const void* fatbin = nullptr;
  std::unique_ptr<Module> module{};
};

/// A kernel or a device variable, known to the program by a host address.
struct Registration {
  Image* image = nullptr;
  std::string name;
  std::optional<int> max_dynamic_shared_bytes{};
  bool allows_large_clusters = false;
};

struct LaunchShape {
  Extents grid;
  Extents block;
  std::size_t dynamic_shared_bytes = 0;
  std::optional<Extents> cluster{};
};

/// Thrown to make an API call return an error.
struct ApiError {
  cudaError_t code;
};

inline void require(bool holds, cudaError_t code = cudaErrorInvalidValue) {
  if (!holds) throw ApiError{code};
}

/// The one simulated GPU. Work runs to its end inside the call that enqueues it, so streams are
/// always idle.
class Device {
 public:
  /// Runs the body of an API call: one at a time, with failures turned into its return value.
  static cudaError_t call(const std::function<void(Device&)>& body);
  /// The same for a call that a failed kernel makes fail, until the device is reset.
  static cudaError_t work(const std::function<void(Device&)>& body);
  static cudaError_t& last_error();

  [[nodiscard]] const Options& options() const { return session_.options; }
  GlobalMemory& memory() { return memory_; }

  Image& add_image(const void* fatbin) { return images_.emplace_back(fatbin); }
  /// Takes a fatbin or PTX text, which the caller may then free.
  Image& load_image(const void* code);
  /// Returns the handle of a loaded image's kernel, or null.
  const void* add_kernel(Image& image, const char* name);
  void add(const void* host_address, Image& image, const char* name);
  Registration& find(const void* host_address, cudaError_t if_unknown);
  const Program& program_of(Registration& kernel);
  std::span<std::byte> storage_of(Registration& variable);

  /// The most dynamic shared memory that the kernel may now be launched with.
  int dynamic_shared_limit(Registration& kernel);
  void launch(Registration& kernel, const LaunchShape& shape, void** arguments);
  void reset() { fault_ = cudaSuccess; }

 private:
  static Device& instance();
  Module& module_of(Image& image);

  std::recursive_mutex mutex_;
  Session session_ = Session::from_environment();
  Reporter reporter_{session_.journal, session_.options.pedantic};
  GlobalMemory memory_;
  std::deque<Image> images_;
  std::map<const void*, Registration> registrations_;
  cudaError_t fault_ = cudaSuccess;
};

std::uint64_t max_threads(const Program& program);

}  // namespace sim
