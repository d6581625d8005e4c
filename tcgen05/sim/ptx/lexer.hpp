#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sim::ptx {

struct Token {
  enum class Kind : std::uint8_t { end, word, directive, number, string, punctuation };

  Kind kind = Kind::end;
  std::string_view text;
  int line = 0;
};

/// Splits PTX into tokens. An opcode and its modifiers form one word, as does `%tid.x`.
class Lexer {
 public:
  Lexer(std::string_view source_name, std::string_view text, int first_line);

  [[nodiscard]] const Token& peek() const { return next_; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);

  /// Takes a `{ ... }` without reading its tokens, and returns it whole.
  std::string_view take_block();

  /// Throws Unsupported, naming the place of the next token.
  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void advance();
  void skip_blanks();
  void skip_string();
  void skip_word(bool with_dots);
  [[nodiscard]] char at(std::size_t ahead) const;

  std::string_view source_name_;
  std::string_view text_;
  std::size_t position_ = 0;
  int line_;
  Token next_;
};

}  // namespace sim::ptx
