#pragma once

#include <istream>
#include <span>
#include <string>
#include <string_view>

#include "sim/io/npy.hpp"

namespace fmha::host::safetensors {

/// NumPy has no name for it.
inline constexpr std::string_view kBf16 = "<bf16";

/// A file begins with its header's length in 8 bytes, and the header's brace.
inline constexpr std::size_t kSignatureBytes = 9;
bool has_signature(std::string_view start);

/// Reads one tensor of floats, and no other's data. Without a name, that is the only tensor, or the
/// only one whose name is in `usual_names`, apart from case and a prefix that ends in a dot.
npy::Array read(std::istream& file, const std::string& name,
                std::span<const std::string_view> usual_names);

}  // namespace fmha::host::safetensors
