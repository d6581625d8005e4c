#pragma once

#include <array>

#include <fmha/backward.hpp>

#include "device_problem.hpp"

namespace fmha::host {

/// dq, dk and dv, each dense as its tensor is.
template <class Real>
using GradientValues = std::array<std::vector<Real>, 3>;
inline constexpr std::array kGradientNames{"dq", "dk", "dv"};

/// The backward pass of a problem whose forward pass has been enqueued. Its gradients start as NaN,
/// as does its workspace.
class DeviceGradients {
 public:
  DeviceGradients(DeviceProblem& on_device, const Tensor& dout, Type gradient_type = Type::fp32);

  [[nodiscard]] Status backward() const;
  /// Waits for the device.
  [[nodiscard]] GradientValues<float> results() const;

 private:
  Arguments arguments_;
  Gradients gradients_;
};

/// Says why the backward pass would refuse such a problem.
Status supports_gradients(const Problem& problem);

struct GradientError {
  double relative;  // L2, against fp64.
  double limit;     // The promised accuracy, with what fp32 may lose at the problem's sizes.
};

/// The reference shares no code with the kernels.
std::array<GradientError, 3> measure_gradients(const Problem& problem, const Tensor& dout,
                                               const GradientValues<float>& gradients);

}  // namespace fmha::host
