#include "common/validate.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

namespace fmha::detail {
namespace {

// Sums of two positions then fit in 32 bits.
constexpr std::int64_t kMaxExtent = std::int64_t{1} << 29;
constexpr std::int64_t kMaxDim = 256;
constexpr std::int64_t kMaxStrideBytes = std::int64_t{1} << 40;

struct Tensor : Input {
  const char* name;
};

struct Axis {
  const char* name;
  std::int64_t Shape::* extent;
  std::int64_t Strides::* stride;
};

constexpr Axis kBatch{"batch", &Shape::batch, &Strides::batch};
constexpr Axis kSeq{"seq", &Shape::seq, &Strides::seq};
constexpr Axis kHeads{"heads", &Shape::heads, &Strides::heads};
constexpr Axis kDim{"dim", &Shape::dim, nullptr};
constexpr std::array kStridedAxes{kBatch, kSeq, kHeads};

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

void check_extents(Rules& rules, const Tensor& tensor) {
  for (const Axis& axis : kStridedAxes) {
    const std::int64_t extent = tensor.shape.*axis.extent;
    rules.require(extent >= 0, tensor.name, '.', axis.name, " is ", extent,
                  " but must not be negative");
    rules.serve_only(extent <= kMaxExtent, tensor.name, '.', axis.name, " is ", extent,
                     " but must be at most 2^29");
  }
  const std::int64_t dim = tensor.shape.dim;
  rules.serve_only(dim > 0 && dim <= kMaxDim && dim % 8 == 0, tensor.name, ".dim is ", dim,
                   " but must be a multiple of 8 from 8 to 256");
}

void check_same(Rules& rules, const Tensor& tensor, const Tensor& model,
                std::initializer_list<Axis> axes) {
  for (const Axis& axis : axes) {
    const std::int64_t extent = tensor.shape.*axis.extent;
    const std::int64_t wanted = model.shape.*axis.extent;
    rules.require(extent == wanted, tensor.name, '.', axis.name, " is ", extent, " but ",
                  model.name, '.', axis.name, " is ", wanted);
  }
}

void check_types(Rules& rules, const Tensor& q, const Tensor& k, const Tensor& v,
                 const Tensor& out) {
  rules.serve_only(q.type == Type::bf16 || q.type == Type::fp16, "q.type is ", name_of(q.type),
                   " but must be bf16 or fp16");
  for (const Tensor& other : {k, v}) {
    rules.require(other.type == q.type, other.name, ".type is ", name_of(other.type),
                  " but q.type is ", name_of(q.type));
  }
  rules.require(out.type == q.type || out.type == Type::fp32, "out.type is ", name_of(out.type),
                " but must be fp32 or q.type, which is ", name_of(q.type));
}

void check_memory(Rules& rules, const Tensor& tensor) {
  if (is_empty(tensor.shape)) return;
  rules.require(tensor.data != nullptr, tensor.name, ".data is null");
  rules.serve_only(reinterpret_cast<std::uintptr_t>(tensor.data) % 16 == 0, tensor.name,
                   ".data must be aligned to 16 bytes");
  const int element_bytes = bits_of(tensor.type) / 8;
  for (const Axis& axis : kStridedAxes) {
    const std::int64_t stride = tensor.strides.*axis.stride;
    const bool is_served =
        stride >= 0 && stride < kMaxStrideBytes / element_bytes && stride * element_bytes % 16 == 0;
    rules.serve_only(tensor.shape.*axis.extent == 1 || is_served, tensor.name, ".strides.",
                     axis.name, " is ", stride, " but must be a multiple of ", 16 / element_bytes,
                     " (16 bytes), from 0 to 2^40 bytes");
  }
}

// Each axis must step over all that the narrower ones span.
void check_rows_are_distinct(Rules& rules, const Tensor& out) {
  if (is_empty(out.shape) || !rules.status().ok()) return;
  std::array axes = kStridedAxes;
  std::ranges::sort(axes, {}, [&](const Axis& axis) { return out.strides.*axis.stride; });
  auto span = static_cast<double>(out.shape.dim);
  for (const Axis& axis : axes) {
    const std::int64_t extent = out.shape.*axis.extent;
    const std::int64_t stride = out.strides.*axis.stride;
    rules.require(extent == 1 || static_cast<double>(stride) >= span, "out.strides.", axis.name,
                  " is ", stride, ", which makes rows of out overlap");
    span += static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
}

void check_options(Rules& rules, const Arguments& arguments) {
  const float scale = arguments.scale.value_or(1);
  const float softcap = arguments.softcap.value_or(1);
  const std::int64_t left = arguments.window.left.value_or(0);
  const std::int64_t right = arguments.window.right.value_or(0);
  rules.require(std::isfinite(scale), "scale is ", scale, " but must be finite");
  rules.require(std::isnormal(softcap) && softcap > 0, "softcap is ", softcap,
                " but must be positive and finite");
  rules.require(left >= 0, "window.left is ", left,
                " but must not be negative; leave it empty for no limit");
  rules.require(right >= 0, "window.right is ", right,
                " but must not be negative; leave it empty for no limit");
  rules.require(arguments.mask <= Mask::causal_top_left, "mask is no value of fmha::Mask");
  rules.require(arguments.p_storage <= PStorage::smem, "p_storage is no value of fmha::PStorage");
  rules.require(reinterpret_cast<std::uintptr_t>(arguments.lse) % sizeof(float) == 0,
                "lse must be aligned to 4 bytes");
  rules.require(reinterpret_cast<std::uintptr_t>(arguments.sinks) % sizeof(float) == 0,
                "sinks must be aligned to 4 bytes");
}

}  // namespace

Status validate(const Arguments& arguments) {
  const Tensor q{arguments.q, "q"};
  const Tensor k{arguments.k, "k"};
  const Tensor v{arguments.v, "v"};
  const Tensor out{arguments.out, "out"};

  Rules rules;
  check_types(rules, q, k, v, out);
  for (const Tensor& tensor : {q, k, v}) check_extents(rules, tensor);
  check_same(rules, k, q, {kBatch, kDim});
  check_same(rules, v, k, {kBatch, kSeq, kHeads});
  check_same(rules, out, q, {kBatch, kSeq, kHeads});
  check_same(rules, out, v, {kDim});
  rules.require(q.shape.heads == 0 || (k.shape.heads > 0 && q.shape.heads % k.shape.heads == 0),
                "k.heads is ", k.shape.heads, " but must divide q.heads, which is ", q.shape.heads);
  for (const Tensor& tensor : {q, k, v, out}) check_memory(rules, tensor);
  check_rows_are_distinct(rules, out);
  check_options(rules, arguments);
  return rules.status();
}

}  // namespace fmha::detail
