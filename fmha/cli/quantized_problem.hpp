#pragma once

#include <string_view>

#include <fmha/fp8.hpp>

#include "device_problem.hpp"

namespace fmha::host {

/// How fmha::fp8 holds q, k and v.
struct Format {
  std::string_view name;
  Type q;
  Type k;
  Type v;
  fp8::Blocks blocks = fp8::Blocks::none;
};

inline constexpr Format kFormats[] = {
    {.name = "e4m3", .q = Type::e4m3, .k = Type::e4m3, .v = Type::e4m3},
    {.name = "e4m3-cache", .q = Type::bf16, .k = Type::e4m3, .v = Type::e4m3},
    {.name = "e5m2-cache", .q = Type::bf16, .k = Type::e5m2, .v = Type::e5m2},
    {.name = "mxfp8",
     .q = Type::e4m3,
     .k = Type::e4m3,
     .v = Type::e4m3,
     .blocks = fp8::Blocks::mxfp8},
    {.name = "nvfp4",
     .q = Type::e2m1,
     .k = Type::e2m1,
     .v = Type::e4m3,
     .blocks = fp8::Blocks::nvfp4}};

/// A tensor that fp8::quantize() has coded, in memory of `owner`.
struct CodedTensor {
  /// It gets a descale for each batch entry and each of `descale_heads`.
  CodedTensor(const Tensor& tensor, Type type, fp8::Blocks blocks, std::int64_t descale_heads,
              DeviceProblem& owner);

  /// What the codes stand for, by the formats' definitions.
  [[nodiscard]] Tensor decoded() const;

  fp8::Quantize job;
};

/// A problem's copy on the current device, quantised there.
class QuantizedProblem {
 public:
  QuantizedProblem(const Problem& problem, const Format& format);

  /// With the values that the codes stand for.
  [[nodiscard]] const Problem& decoded() const { return decoded_; }
  [[nodiscard]] Status forward() const { return fp8::forward(arguments_, descales_); }
  [[nodiscard]] Results<float> results() const { return on_device_.results(); }

 private:
  Problem decoded_;
  DeviceProblem on_device_;
  Arguments arguments_;
  fp8::Descales descales_;
};

}  // namespace fmha::host
