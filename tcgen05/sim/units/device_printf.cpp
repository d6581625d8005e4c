#include "sim/units/device_printf.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "sim/machine/memory_access.hpp"

namespace sim {
namespace {

class Arguments {
 public:
  Arguments(Warp& warp, int lane, std::uint64_t address)
      : warp_(warp), lane_(lane), address_(address) {}

  template <class T>
  T next() {
    address_ = (address_ + sizeof(T) - 1) / sizeof(T) * sizeof(T);
    T value;
    resolve(warp_, lane_, Space::generic, address_, sizeof(T), sizeof(T))
        .read(warp_.cluster(), static_cast<void*>(&value), sizeof(T));
    address_ += sizeof(T);
    return value;
  }

  std::string next_string() {
    const auto address = next<std::uint64_t>();
    return address == 0 ? "(null)" : read_string(warp_, lane_, address);
  }

 private:
  Warp& warp_;
  int lane_;
  std::uint64_t address_;
};

template <class T>
std::string host_printf(const std::string& format, T value) {
  constexpr int kMaxField = 1 << 16;
  std::string text(std::clamp(std::snprintf(nullptr, 0, format.c_str(), value), 0, kMaxField),
                   '\0');
  std::snprintf(text.data(), text.size() + 1, format.c_str(), value);
  return text;
}

// `prefix` is the '%' with the flags, width and precision.
std::string convert(const std::string& prefix, std::string_view size, char conversion,
                    Arguments& arguments) {
  const auto is_one_of = [&](std::string_view letters) {
    return letters.find(conversion) != std::string_view::npos;
  };
  if (conversion == '%') return "%";
  if (conversion == 's') return host_printf(prefix + 's', arguments.next_string().c_str());
  if (conversion == 'p') return host_printf(prefix + 'p', arguments.next<void*>());
  if (conversion == 'c') return host_printf(prefix + 'c', arguments.next<int>());
  if (is_one_of("eEfFgGaA")) return host_printf(prefix + conversion, arguments.next<double>());
  if (!is_one_of("diouxX"))
    throw Unsupported(std::string("printf has no conversion %") + conversion);
  if (size.starts_with('l') || size == "z")
    return host_printf(prefix + "ll" + conversion, arguments.next<long long>());
  return host_printf(
      prefix + std::string(size.substr(0, size.find_first_not_of('h')).substr(0, 2)) + conversion,
      arguments.next<int>());
}

}  // namespace

std::string read_string(Warp& warp, int lane, std::uint64_t address) {
  std::string text;
  for (char c = 0;; text += c) {
    resolve(warp, lane, Space::generic, address++, 1, 1).read(warp.cluster(), &c, 1);
    if (c == 0) return text;
  }
}

std::string format_printf(Warp& warp, int lane, std::uint64_t format, std::uint64_t arguments) {
  const std::string pattern = read_string(warp, lane, format);
  Arguments values(warp, lane, arguments);
  std::string text;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] != '%') {
      text += pattern[at];
      continue;
    }
    const std::size_t size = pattern.find_first_not_of("#0123456789 +-.*", at + 1);
    const std::size_t conversion = pattern.find_first_not_of("hlz", size);
    if (conversion == std::string::npos) return text + pattern.substr(at);
    std::string prefix;
    for (; at < size; ++at)
      prefix +=
          pattern[at] == '*' ? std::to_string(values.next<int>()) : std::string(1, pattern[at]);
    text += convert(prefix, std::string_view(pattern).substr(size, conversion - size),
                    pattern[conversion], values);
    at = conversion;
  }
  return text;
}

}  // namespace sim
