#pragma once

#include <cstddef>

#include <tcgen05/detail/config.hpp>

namespace fmha::detail {

/// An uninitialised `T` that takes no registers, for what only rare paths use. Declare it as a
/// variable of its own: as a member it would take its whole object into local memory.
template <class T>
class InLocalMemory {
 public:
  // blockIdx.y is 0, but the compiler cannot know that, and registers cannot be indexed.
  TCGEN05_DEVICE T& operator*() { return reinterpret_cast<T*>(bytes_)[blockIdx.y]; }

 private:
  alignas(T) std::byte bytes_[sizeof(T)];
};

}  // namespace fmha::detail
