#pragma once

#include "problem/device.hpp"
#include "schedule/batch.hpp"

namespace fmha::detail {

/// A validated call, on its way to a kernel.
struct Call {
  const Arguments& arguments;
  Problem problem;
  Batch batch;  // For the general kernels.
  DeviceInfo device;
  CUstream_st* stream;
};

/// Each architecture has these forms of its kernel. They differ in how work is found and loaded.
enum class Form : std::uint8_t {
  dense,    // Many queries, of one length, that see all the keys between them.
  general,  // Anything.
  decode,   // The general form with one query tile, and deeper rings.
};

struct Kernel {
  Tiling tiling;
  Status (*launch)(const Call&);
};

/// The wider of the two head dims.
inline std::int64_t widest_dim(const Arguments& arguments) {
  return most(arguments.q.shape.dim, arguments.v.shape.dim);
}

/// Whether keys of up to 192 meet values of up to 128, which has kernels of its own.
inline bool has_narrow_values(const Arguments& arguments) {
  return arguments.q.shape.dim > 128 && arguments.q.shape.dim <= 192 &&
         arguments.v.shape.dim <= 128;
}

Kernel dense_kernel_sm90(const Arguments& arguments);
Kernel general_kernel_sm90(const Arguments& arguments, Form form);
Kernel dense_kernel_sm100(const Arguments& arguments);
Kernel general_kernel_sm100(const Arguments& arguments, Form form);

Status forward_without_keys(const Call& call);

}  // namespace fmha::detail
