#pragma once

#include <filesystem>
#include <string_view>

#include "sim/io/npy.hpp"
#include "tensor_name.hpp"

// NumPy's .npz files: zip archives with a .npy file for each array.
namespace fmha::host::npz {

bool has_signature(std::string_view start);

/// Reads one array, and unpacks no other.
npy::Array read(const std::filesystem::path& path, TensorName name);

}  // namespace fmha::host::npz
