#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <string>

#include "sim/machine/launch.hpp"
#include "sim/runtime/image.hpp"
#include "sim/session/report.hpp"

namespace sim {

namespace profile {
struct MachineCode;
}

/// A launch as the program asks for it.
struct LaunchShape {
  Extents grid;
  Extents block;
  std::size_t dynamic_shared_bytes = 0;
  std::optional<Extents> cluster{};
  bool may_overlap_previous = false;
  bool is_cooperative = false;
};

/// A kernel, the attributes that the program has set on it, and the launches that a GPU allows it.
class Kernel {
 public:
  Kernel(Image& image, std::string name, const Options& options, Reporter& reporter)
      : image_(image), name_(std::move(name)), options_(options), reporter_(reporter) {}

  [[nodiscard]] Image& image() const { return image_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  /// Its name as its source spells it, cut short if it is long.
  [[nodiscard]] std::string readable_name() const;
  const Program& program();

  cudaFuncAttributes attributes();
  void set_attribute(cudaFuncAttribute attribute, int value);
  [[nodiscard]] int max_cluster_size() const { return allows_large_clusters_ ? 16 : 8; }

  /// How many of its CTAs an SM holds at once.
  int ctas_per_sm(std::uint64_t threads, std::size_t dynamic_shared_bytes);
  /// How many of its clusters the GPU holds at once.
  std::uint64_t resident_clusters(const LaunchShape& shape);

  /// The shape with all that the kernel's own directives imply. Throws an ApiError if a GPU would
  /// refuse the launch.
  LaunchShape checked(LaunchShape shape);

  std::shared_ptr<profile::MachineCode> machine_code;  // Once it has been profiled.

 private:
  std::optional<int> registers();
  int registers_or_bound();
  int dynamic_shared_limit();
  std::uint64_t declared_max_threads();
  Extents cluster_of(const LaunchShape& shape);
  void check_cluster(const LaunchShape& shape);
  void check_registers(std::uint64_t threads);
  void check_cta_groups();

  Image& image_;
  std::string name_;
  const Options& options_;
  Reporter& reporter_;
  const Program* program_ = nullptr;
  bool has_sought_registers_ = false;
  std::optional<int> registers_;
  std::optional<int> max_dynamic_shared_bytes_;
  int shared_carveout_ = cudaSharedmemCarveoutDefault;
  bool allows_large_clusters_ = false;
};

}  // namespace sim
