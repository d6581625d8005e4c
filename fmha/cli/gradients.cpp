#include "gradients.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "reference.hpp"

namespace fmha::host {
namespace {

using std::int64_t;

Output view_of(void* data, Type type, const Shape& shape) {
  return {.data = data, .type = type, .shape = shape, .strides = bshd_strides(shape)};
}

double dot(const float* a, const float* b, int64_t count) {
  return std::transform_reduce(a, a + count, b, 0.0, std::plus{}, std::multiplies<double>{});
}

class Reference {
 public:
  Reference(const Problem& problem, const Tensor& dout)
      : values{std::vector<double>(problem.q.values.size()),
               std::vector<double>(problem.k.values.size()),
               std::vector<double>(problem.v.values.size())},
        problem_(problem),
        dout_(dout),
        dim_(problem.q.shape.dim),
        value_dim_(problem.v.shape.dim),
        scale_(problem.options.scale.value_or(1 / std::sqrt(static_cast<double>(dim_)))) {
    const Shape& q = problem.q.shape;
    for (int64_t row = 0; row < q.batch * q.seq * q.heads; ++row)
      add_row(row / q.heads / q.seq, row / q.heads % q.seq, row % q.heads);
  }

  GradientValues<double> values;
  /// The squared norms of each one's terms, before the subtraction in dS cancels them.
  std::array<double, 3> uncancelled{};
  double largest_logit = 0;

 private:
  void add_row(int64_t batch, int64_t query, int64_t head) {
    const int64_t kv_head = head / (problem_.q.shape.heads / problem_.k.shape.heads);
    const std::vector<double> weights = key_weights(problem_, batch, query, head);
    const float* q = problem_.q.row(batch, query, head);
    const float* dout = dout_.row(batch, query, head);
    const auto dp = [&](int64_t key) {
      return dot(dout, problem_.v.row(batch, key, kv_head), value_dim_);
    };
    double delta = 0;
    for (int64_t key = 0; key < std::ssize(weights); ++key)
      delta += weights[key] == 0 ? 0 : weights[key] * dp(key);

    for (int64_t key = 0; key < std::ssize(weights); ++key) {
      if (weights[key] == 0) continue;
      const float* k = problem_.k.row(batch, key, kv_head);
      const float* v = problem_.v.row(batch, key, kv_head);
      const double logit = scale_ * dot(q, k, dim_);
      const auto cap = problem_.options.softcap;
      const double slope = cap ? 1 - std::pow(std::tanh(logit / *cap), 2) : 1;
      const double ds = weights[key] * (dp(key) - delta) * slope * scale_;
      add(0, problem_.q, q, ds, k);
      add(1, problem_.k, k, ds, q);
      add(2, problem_.v, v, weights[key], dout);

      const double term =
          std::pow(weights[key] * scale_, 2) * dot(dout, dout, value_dim_) * dot(v, v, value_dim_);
      uncancelled[0] += term * dot(k, k, dim_);
      uncancelled[1] += term * dot(q, q, dim_);
      largest_logit = std::max(largest_logit, std::abs(logit) * slope);
    }
  }

  // Adds a multiple of `other` to the gradient of a tensor's row.
  void add(int gradient, const Tensor& tensor, const float* row, double factor,
           const float* other) {
    double* sums = values[gradient].data() + (row - tensor.values.data());
    for (int64_t i = 0; i < tensor.shape.dim; ++i) sums[i] += factor * other[i];
  }

  const Problem& problem_;
  const Tensor& dout_;
  int64_t dim_;
  int64_t value_dim_;
  double scale_;
};

}  // namespace

DeviceGradients::DeviceGradients(DeviceProblem& on_device, const Tensor& dout, Type gradient_type)
    : arguments_(on_device.arguments()) {
  const auto blank = [&](std::size_t bytes) {
    return on_device.upload(std::vector<unsigned char>(bytes, 0xFF).data(), bytes);
  };
  const auto gradient_of = [&](const Input& tensor) {
    return view_of(blank(element_count(tensor.shape) * sizeof(float)), gradient_type, tensor.shape);
  };
  const Type type = arguments_.q.type;
  std::vector<std::uint16_t> bits(dout.values.size());
  std::ranges::transform(dout.values, bits.begin(),
                         [&](float value) { return to_bits(value, type); });
  gradients_ = {.dout = view_of(on_device.upload(bits.data(), bits.size() * sizeof bits[0]), type,
                                dout.shape),
                .dq = gradient_of(arguments_.q),
                .dk = gradient_of(arguments_.k),
                .dv = gradient_of(arguments_.v)};
  const std::size_t bytes = backward_workspace_bytes(arguments_, gradients_);
  arguments_.workspace = {.data = blank(bytes), .bytes = bytes};
}

Status DeviceGradients::backward() const { return fmha::backward(arguments_, gradients_); }

GradientValues<float> DeviceGradients::results() const {
  check(cudaDeviceSynchronize());
  const auto fetch = [](const Output& gradient) {
    std::vector<float> values(element_count(gradient.shape));
    const auto copy_to = [&](auto& host) {
      check(cudaMemcpy(host.data(), gradient.data, host.size() * sizeof host[0],
                       cudaMemcpyDeviceToHost));
    };
    if (gradient.type == Type::fp32) {
      copy_to(values);
    } else {
      std::vector<std::uint16_t> bits(values.size());
      copy_to(bits);
      std::ranges::transform(bits, values.begin(),
                             [&](std::uint16_t x) { return from_bits(x, gradient.type); });
    }
    return values;
  };
  return {fetch(gradients_.dq), fetch(gradients_.dk), fetch(gradients_.dv)};
}

Status supports_gradients(const Problem& problem) {
  const auto view = [&](const Shape& shape) { return view_of(nullptr, problem.type, shape); };
  const Gradients gradients{.dout = view(problem.out_shape()),
                            .dq = view(problem.q.shape),
                            .dk = view(problem.k.shape),
                            .dv = view(problem.v.shape)};
  Arguments arguments = problem.options;
  arguments.q = gradients.dq;
  arguments.k = gradients.dk;
  arguments.v = gradients.dv;
  arguments.out = view(problem.out_shape());
  constexpr int kBlackwell = 100;
  return supports_backward(arguments, gradients, kBlackwell);
}

std::array<GradientError, 3> measure_gradients(const Problem& problem, const Tensor& dout,
                                               const GradientValues<float>& gradients) {
  constexpr double kFewRoundings = 0x1p-21;  // Of fp32.
  const Reference expected(problem, dout);
  const double promised =
      2 * error_limits(problem.type).overall + kFewRoundings * expected.largest_logit;
  std::array<GradientError, 3> errors{};
  for (std::size_t i = 0; i < errors.size(); ++i) {
    const std::vector<double>& exact = expected.values[i];
    const double squares = std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0);
    const double miss = std::transform_reduce(
        exact.begin(), exact.end(), gradients[i].begin(), 0.0, std::plus{},
        [](double wanted, float found) { return (found - wanted) * (found - wanted); });
    // A gradient that cancels to nothing is judged against what fp32 leaves of its terms.
    const double size =
        std::max(std::sqrt(squares), kFewRoundings / promised * std::sqrt(expected.uncancelled[i]));
    errors[i] = {.relative = miss == 0 ? 0 : std::sqrt(miss) / size, .limit = promised};
  }
  return errors;
}

}  // namespace fmha::host
