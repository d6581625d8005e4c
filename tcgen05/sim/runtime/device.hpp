#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sim/check/checks.hpp"
#include "sim/decode/module.hpp"
#include "sim/runtime/error_log.hpp"
#include "sim/runtime/streams.hpp"
#include "sim/session/report.hpp"
#include "sim/session/session.hpp"

namespace sim {

/// A fatbin that the program registered, or PTX that it loaded. A fatbin is read when something in
/// it is first used.
struct Image {
  const void* fatbin = nullptr;
  std::unique_ptr<Module> module{};
  std::map<std::string, void**> managed{};  // The host's pointer to each such variable.
};

/// A kernel or a device variable, known to the program by a host address.
struct Registration {
  Image* image = nullptr;
  std::string name;
  std::optional<int> max_dynamic_shared_bytes{};
  bool allows_large_clusters = false;

  [[nodiscard]] int max_cluster_size() const { return allows_large_clusters ? 16 : 8; }
};

struct LaunchShape {
  Extents grid;
  Extents block;
  std::size_t dynamic_shared_bytes = 0;
  std::optional<Extents> cluster{};
  bool may_overlap_previous = false;
};

/// The one simulated GPU. Work runs to its end inside the call that enqueues it, unless its
/// stream is being captured.
class Device {
 public:
  /// Runs the body of an API call: one at a time, with failures turned into its return value.
  static cudaError_t call(const std::function<void(Device&)>& body);
  /// The same for a call that a failed kernel makes fail, until the device is reset.
  static cudaError_t work(const std::function<void(Device&)>& body);
  static cudaError_t& last_error();

  [[nodiscard]] const Options& options() const { return session_.options; }
  GlobalMemory& memory() { return memory_; }

  /// By cudaLimit. The simulator heeds only that of the stack.
  auto& limits() { return limits_; }
  Streams& streams() { return streams_; }
  Handles<cudaGraph_t, Graph>& graphs() { return graphs_; }
  Handles<cudaGraphExec_t, Graph>& executables() { return executables_; }
  ErrorLog& log() { return log_; }

  /// Takes nvcc's wrapper of a fatbin, which must stay.
  Image& add_image(const void* wrapper);
  /// Takes a fatbin or PTX text, which the caller may then free.
  Image& load_image(const void* code);
  Image& load_file(const std::string& path);
  Image& image(const void* handle);
  std::vector<cudaKernel_t> kernels_of(Image& image);

  void add(const void* host_address, Image& image, const char* name);
  Registration& find(const void* host_address, cudaError_t if_unknown);
  Registration& kernel(const void* handle) { return find(handle, cudaErrorInvalidDeviceFunction); }
  const Program& program_of(Registration& kernel);
  std::span<std::byte> storage_of(const Registration& variable,
                                  cudaError_t if_unknown = cudaErrorInvalidSymbol);

  /// The most dynamic shared memory that the kernel may now be launched with.
  int dynamic_shared_limit(Registration& kernel);
  void launch(Registration& kernel, const LaunchShape& shape, void** arguments,
              cudaStream_t stream);
  [[nodiscard]] bool has_failed() const { return fault_ != cudaSuccess; }
  void reset() { fault_ = cudaSuccess; }

 private:
  static Device& instance();
  Module& module_of(Image& image);
  Image& load(const std::string& name, std::string_view code);
  void check_shape(Registration& kernel, const LaunchShape& shape);
  void run_kernel(const Launch& launch, const std::string& name);
  cudaError_t fail(cudaError_t code, const std::string& reason);

  std::recursive_mutex mutex_;
  Session session_ = Session::from_environment();
  Reporter reporter_{session_};
  Checker checker_{session_.inspection};
  GlobalMemory memory_;
  std::deque<Image> images_;
  std::map<const void*, Registration> registrations_;
  std::array<std::size_t, cudaLimitPersistingL2CacheSize + 1> limits_{1024, std::size_t{1} << 20,
                                                                      std::size_t{8} << 20};
  Streams streams_;
  Handles<cudaGraph_t, Graph> graphs_;
  Handles<cudaGraphExec_t, Graph> executables_;
  ErrorLog log_;
  cudaError_t fault_ = cudaSuccess;
};

std::uint64_t max_threads(const Program& program);

/// A kernel's name as its source spells it, cut short if it is long.
std::string readable(const std::string& name);

/// The body of a call that only reports a value.
template <class T>
cudaError_t answer(T* result, const std::type_identity_t<T>& value) {
  return Device::call([&](Device&) { given(result) = value; });
}

}  // namespace sim
