#pragma once

#include <cuda.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "sim/cli/launcher/description.hpp"
#include "sim/io/npy.hpp"

namespace sim::launcher {

/// A description's buffers on the device, and the arguments that refer to them.
class Buffers {
 public:
  /// Paths count from `folder`.
  Buffers(const Description& description, const std::filesystem::path& folder);

  /// The bytes of an argument, for a parameter of the given size.
  [[nodiscard]] std::vector<std::byte> bytes_of(const Argument& argument, std::size_t size) const;
  void write_outputs() const;

 private:
  struct Resident {
    npy::File file;  // Its path is the output's, if any. Its data is on the device.
    CUdeviceptr address = 0;
    std::size_t bytes = 0;
  };

  static Resident upload(const Buffer& buffer, const std::filesystem::path& folder);
  [[nodiscard]] Scalar encode(const Argument& argument) const;
  [[nodiscard]] CUdeviceptr address_of(const Pointer& pointer, const std::string& place) const;
  [[nodiscard]] CUtensorMap encode_map(TensorMap map, const std::string& place) const;

  std::map<std::string, Resident> residents_;
};

}  // namespace sim::launcher
