#pragma once

#include <algorithm>
#include <array>
#include <sstream>

#include "problem/problem.hpp"

// The checks of arguments that every call shares.
namespace fmha::detail {

inline constexpr std::int64_t kMaxStrideBytes = std::int64_t{1} << 40;

struct Tensor : Input {
  const char* name;
};

struct Axis {
  const char* name;
  std::int64_t Shape::* extent;
  std::int64_t Strides::* stride;
};

inline constexpr Axis kBatch{"batch", &Shape::batch, &Strides::batch};
inline constexpr Axis kSeq{"seq", &Shape::seq, &Strides::seq};
inline constexpr Axis kHeads{"heads", &Shape::heads, &Strides::heads};
inline constexpr Axis kDim{"dim", &Shape::dim, nullptr};
inline constexpr std::array kStridedAxes{kBatch, kSeq, kHeads};

// Keeps the first broken rule. Messages are built only then, so a good call allocates nothing.
class Rules {
 public:
  void require(bool holds, const auto&... message) {
    check(holds, Status::Code::invalid_argument, message...);
  }
  void serve_only(bool holds, const auto&... message) {
    check(holds, Status::Code::unsupported, message...);
  }
  [[nodiscard]] const Status& status() const { return status_; }

 private:
  void check(bool holds, Status::Code code, const auto&... message) {
    if (holds || !status_.ok()) return;
    std::ostringstream text;
    (text << ... << message);
    status_ = {code, text.str()};
  }

  Status status_;
};

inline void check_counts(Rules& rules, const Tensor& tensor) {
  for (const Axis& axis : kStridedAxes) {
    const std::int64_t extent = tensor.shape.*axis.extent;
    rules.require(extent >= 0, tensor.name, '.', axis.name, " is ", extent,
                  " but must not be negative");
    rules.serve_only(extent <= kMaxExtent, tensor.name, '.', axis.name, " is ", extent,
                     " but must be at most 2^29");
  }
}

inline void check_same(Rules& rules, const Tensor& tensor, const Tensor& model,
                       std::initializer_list<Axis> axes) {
  for (const Axis& axis : axes) {
    const std::int64_t extent = tensor.shape.*axis.extent;
    const std::int64_t wanted = model.shape.*axis.extent;
    rules.require(extent == wanted, tensor.name, '.', axis.name, " is ", extent, " but ",
                  model.name, '.', axis.name, " is ", wanted);
  }
}

inline void check_present(Rules& rules, const Tensor& tensor) {
  rules.require(is_empty(tensor.shape) || tensor.data != nullptr, tensor.name, ".data is null");
}

inline void check_aligned(Rules& rules, const char* name, const void* pointer,
                          std::size_t bytes = 4) {
  rules.require(reinterpret_cast<std::uintptr_t>(pointer) % bytes == 0, name,
                " must be aligned to ", bytes, " bytes");
}

inline void check_memory(Rules& rules, const Tensor& tensor) {
  if (is_empty(tensor.shape) || !rules.status().ok()) return;

  rules.serve_only(reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0, tensor.name,
                   ".data must be aligned to 16 bytes");
  const int per_16_bytes = 128 / bits_of(tensor.type);
  for (const Axis& axis : kStridedAxes) {
    const std::int64_t stride = tensor.strides.*axis.stride;
    const bool is_served =
        stride >= 0 && stride < kMaxStrideBytes / 16 * per_16_bytes && stride % per_16_bytes == 0;
    rules.serve_only(tensor.shape.*axis.extent == 1 || is_served, tensor.name, ".strides.",
                     axis.name, " is ", stride, " but must be a multiple of ", per_16_bytes,
                     " (16 bytes), from 0 to 2^40 bytes");
  }
}

// Rows are distinct if each axis steps over all that the axes with smaller strides span.
inline void check_rows_are_distinct(Rules& rules, const Tensor& out) {
  if (is_empty(out.shape) || !rules.status().ok()) return;
  std::array axes = kStridedAxes;
  std::ranges::sort(axes, {}, [&](const Axis& axis) { return out.strides.*axis.stride; });
  auto span = static_cast<double>(out.shape.dim);
  for (const Axis& axis : axes) {
    const std::int64_t extent = out.shape.*axis.extent;
    const std::int64_t stride = out.strides.*axis.stride;
    rules.require(extent == 1 || static_cast<double>(stride) >= span, out.name, ".strides.",
                  axis.name, " is ", stride, ", which makes rows of ", out.name, " overlap");
    span += static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
}

inline void check_page_table(Rules& rules, const char* name, const PageTable& table) {
  rules.require(table.columns >= 0 && table.columns <= kMaxExtent, name, ".columns is ",
                table.columns, " but must be from 0 to 2^29");
  rules.require(table.stride == 0 || (table.stride >= table.columns && table.stride <= kMaxExtent),
                name, ".stride is ", table.stride, " but must be 0, or from its ", table.columns,
                " columns to 2^29");
}

inline void check_workspace(Rules& rules, const Workspace& workspace, std::size_t needed = 0) {
  rules.require(workspace.data != nullptr || workspace.bytes == 0, "workspace.data is null");
  check_aligned(rules, "workspace.data", workspace.data, 16);
  rules.require(workspace.bytes >= needed, "workspace.bytes is ", workspace.bytes,
                " but must be at least workspace_bytes(), which is ", needed);
}

}  // namespace fmha::detail
