#pragma once

namespace sim {

/// Whether stream 0 means the calling thread's own stream in the current API call.
bool default_stream_is_per_thread();

}  // namespace sim
