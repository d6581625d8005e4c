#pragma once

#include <utility>

#include <tcgen05/detail/config.hpp>

namespace tcgen05::detail {

// A piece of an instruction that is put together at compile time.
struct Text {
  char chars[128] = {};
  int size = 0;

  TCGEN05_HOST_DEVICE constexpr Text operator+(const char* more) const {
    Text sum = *this;
    while (*more != 0) sum.chars[sum.size++] = *more++;
    return sum;
  }

  TCGEN05_HOST_DEVICE constexpr Text operator+(int number) const {
    Text sum = number < 10 ? *this : *this + number / 10;
    sum.chars[sum.size++] = static_cast<char>('0' + number % 10);
    return sum;
  }
};

// An optional immediate operand at the end of a list.
TCGEN05_HOST_DEVICE constexpr Text immediate_if(bool is_present, int value) {
  return is_present ? Text{} + ", " + value : Text{};
}

template <Text kText, class = std::make_integer_sequence<int, kText.size>>
struct Spelling;

// nvcc splices the whole array, so it must end where the text does.
template <Text kText, int... kIndices>
struct Spelling<kText, std::integer_sequence<int, kIndices...>> {
  static constexpr char kChars[] = {kText.chars[kIndices]..., 0};
};

}  // namespace tcgen05::detail

// An asm operand that splices a Text into the instruction. Only nvcc has the "C" constraint, so
// clang gets a stand-in that lets its tools parse the code and that ptxas refuses.
#ifdef __NVCC__
#define TCGEN05_TEXT(text) "C"(::tcgen05::detail::Spelling<text>::kChars)
#else
#define TCGEN05_TEXT(text) "n"(-1 - (text).size)
#endif
