// Code that is compiled with `--default-stream per-thread` calls a second name of each function
// that uses a stream, such as cudaMemcpy_ptds. One program may mix both kinds of code. This file
// must not see the CUDA headers, whose prototypes would clash.

#include "sim/runtime/per_thread_stream.hpp"

#include <cstdint>
#include <utility>

namespace {

thread_local bool is_per_thread = false;

// These functions take only integers, pointers and small structs of those. So passing on twelve
// words, in registers and on the stack as they came, passes on the arguments of any of them.
using Word = std::uintptr_t;
using Function = Word(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

}  // namespace

bool sim::default_stream_is_per_thread() { return is_per_thread; }

#define SIM_PER_THREAD_FUNCTION(name, plain)                                                   \
  extern "C" Function plain;                                                                   \
  extern "C" Word name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, \
                       Word j, Word k, Word l) {                                               \
    const bool outer = std::exchange(is_per_thread, true);                                     \
    const Word result = plain(a, b, c, d, e, f, g, h, i, j, k, l);                             \
    is_per_thread = outer;                                                                     \
    return result;                                                                             \
  }

#include "per_thread_functions.inc"
