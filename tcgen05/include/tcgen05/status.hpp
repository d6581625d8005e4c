/// @file
/// The result of a host call.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include <tcgen05/detail/config.hpp>

namespace tcgen05 {

/// Success, or a failure with a message that names the argument and the rule.
class [[nodiscard]] Status {
 public:
  /// The kinds of failure.
  enum class Code : std::uint8_t {
    ok,
    invalid_argument,  ///< The arguments break a rule.
    unsupported,       ///< The arguments make sense, but this device or build cannot run them.
    cuda_error,        ///< The CUDA runtime or driver failed.
  };

  Status() = default;
  /// A failure.
  Status(Code code, std::string message) : code_(code), message_(std::move(message)) {}

  /// Whether the call succeeded.
  [[nodiscard]] bool ok() const { return code_ == Code::ok; }
  /// The kind of failure.
  [[nodiscard]] Code code() const { return code_; }
  /// What went wrong; empty on success.
  [[nodiscard]] const std::string& message() const { return message_; }

 private:
  Code code_ = Code::ok;
  std::string message_;
};

}  // namespace tcgen05
