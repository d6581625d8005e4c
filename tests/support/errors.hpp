#pragma once

#include <gmock/gmock.h>

#include <exception>
#include <string>

namespace support {

/// The message of what `action` throws; empty if it does not.
std::string message_of(const auto& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return {};
}

}  // namespace support

#define EXPECT_REFUSED(expression, text) \
  EXPECT_THAT(support::message_of([&] { static_cast<void>(expression); }), testing::HasSubstr(text))
