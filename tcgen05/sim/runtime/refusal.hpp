#pragma once

#include <string_view>

namespace sim {

/// Reports an API call that has no stand-in, and ends the program.
[[noreturn]] void refuse_call(std::string_view function);

/// Ends the program, when a finding has said why it cannot go on.
[[noreturn]] void end_program();

}  // namespace sim
