#include "sim/runtime/refused_launches.hpp"

#include <fmt/core.h>

#include "sim/runtime/error_text.hpp"

namespace sim {

template <class Predicate>
void RefusedLaunches::withdraw_if(Predicate predicate) {
  std::erase_if(unnoticed_, [&](const Refusal& refusal) {
    if (predicate(refusal)) reporter_.withdraw(refusal.finding);
    return predicate(refusal);
  });
}

// Whether a program reads a call's result cannot be seen. It has, in effect, if it then fails. The
// driver API offers no other way to ask, so there a kernel that does run at another time is
// excused.
void RefusedLaunches::add(const Kernel* kernel, LaunchStyle style, const ApiError& error) {
  if (style == LaunchStyle::driver_call && launched_.contains(kernel)) return;
  const ErrorText& text = text_of(error.code);
  const Finding finding{
      .rule = "refused-launch",
      .message = fmt::format(
          "{} never ran, and the program did not notice: the launch failed with {}, since {}",
          kernel == nullptr ? "a kernel" : "kernel " + kernel->readable_name(), text.name,
          error.reason.empty() ? std::string("of an ") + text.description : error.reason),
      .fix = style == LaunchStyle::driver_call
                 ? "mend the launch, and check its result"
                 : "mend the launch, and check cudaGetLastError() after it"};
  unnoticed_.push_back(
      {.kernel = kernel,
       .style = style,
       .code = error.code,
       .thread = std::this_thread::get_id(),
       .finding = reporter_.hold(finding, style == LaunchStyle::chevrons
                                              ? Reporter::Hold::until_withdrawn
                                              : Reporter::Hold::unless_program_fails)});
}

void RefusedLaunches::on_launch(const Kernel& kernel) {
  launched_.insert(&kernel);
  withdraw_if([&](const Refusal& refusal) {
    return refusal.style == LaunchStyle::driver_call && refusal.kernel == &kernel;
  });
}

void RefusedLaunches::on_fetch() {
  withdraw_if([](const Refusal& refusal) {
    return refusal.style != LaunchStyle::driver_call &&
           refusal.thread == std::this_thread::get_id();
  });
}

void RefusedLaunches::on_lookup(cudaError_t code) {
  withdraw_if([&](const Refusal& refusal) {
    return refusal.style != LaunchStyle::chevrons && refusal.code == code;
  });
}

}  // namespace sim
