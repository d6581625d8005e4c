#pragma once

#include <cstdint>
#include <thread>
#include <vector>

#include "sim/runtime/api_error.hpp"
#include "sim/runtime/kernel.hpp"

namespace sim {

/// How a program launched a kernel, and so how it can learn of a refusal.
enum class LaunchStyle : std::uint8_t {
  chevrons,      // Only from cudaGetLastError.
  runtime_call,  // From that, or from the call's result.
  driver_call,   // Only from the call's result.
};

/// A program that never learns that a launch was refused may pass its own test without the kernel.
/// So each refusal is a finding, which is withdrawn when the program shows that it knows.
class RefusedLaunches {
 public:
  explicit RefusedLaunches(Reporter& reporter) : reporter_(reporter) {}

  /// `kernel` is null if the program named none.
  void add(const Kernel* kernel, LaunchStyle style, const ApiError& error);
  void on_launch(const Kernel& kernel);
  /// The calling thread has been given its last error.
  void on_fetch();
  /// The program has asked for an error's name or description.
  void on_lookup(cudaError_t code);

 private:
  struct Refusal {
    const Kernel* kernel;
    LaunchStyle style;
    cudaError_t code;
    std::thread::id thread;
    std::string finding;
  };

  template <class Predicate>
  void withdraw_if(Predicate predicate);

  Reporter& reporter_;
  std::vector<Refusal> unnoticed_;
  std::set<const Kernel*> launched_;
};

}  // namespace sim
