#pragma once

#include <string_view>

namespace sim {

/// Reports an API call that the simulator does not provide, and ends the program. `caller` is the
/// call's return address, by which the report names the library that made it.
[[noreturn]] void refuse_call(std::string_view function, const void* caller);

/// Ends the program, when a finding has said why it cannot go on.
[[noreturn]] void end_program();

}  // namespace sim
