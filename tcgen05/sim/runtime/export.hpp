#pragma once

// Gives an entry point the second name that `--default-stream per-thread` makes programs call.
#define SIM_PER_THREAD_ALIAS(name, suffix) \
  decltype(name) name##suffix __attribute__((alias(#name)));
