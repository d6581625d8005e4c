#include "sim/ptx/lexer.hpp"

#include <fmt/core.h>

#include "sim/findings/finding.hpp"

namespace sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_word_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || is_digit(c) || c == '_' || c == '$';
}

}  // namespace

Lexer::Lexer(std::string_view source_name, std::string_view text, int first_line)
    : source_name_(source_name), text_(text), line_(first_line) {
  advance();
}

Token Lexer::take() {
  if (next_.kind == Token::Kind::end) fail("the text ends too early");
  const Token token = next_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (next_.text != text) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view text) {
  if (!accept(text)) fail_expecting(fmt::format("'{}'", text));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view what) {
  if (next_.kind != kind) fail_expecting(what);
  return take().text;
}

std::string_view Lexer::take_block() {
  if (next_.text != "{") fail_expecting("'{'");
  const std::size_t start = position_ - 1;
  for (int depth = 1; depth > 0;) {
    skip_blanks();
    if (position_ == text_.size()) fail("this '{' is never closed");
    if (at(0) == '"') {
      skip_string();
      continue;
    }
    if (at(0) == '{') ++depth;
    if (at(0) == '}') --depth;
    ++position_;
  }
  const std::string_view block = text_.substr(start, position_ - start);
  advance();
  return block;
}

void Lexer::fail(std::string_view cause) const {
  throw Unsupported(fmt::format("{}:{}: {}", source_name_, next_.line, cause));
}

void Lexer::fail_expecting(std::string_view what) const {
  if (next_.kind == Token::Kind::end) fail(fmt::format("expected {}, but the text ends", what));
  fail(fmt::format("expected {}, found '{}'", what, next_.text.substr(0, 60)));
}

char Lexer::at(std::size_t ahead) const {
  return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0';
}

void Lexer::skip_blanks() {
  while (position_ < text_.size()) {
    const char c = text_[position_];
    if (c == '/' && at(1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && at(1) == '*') {
      const std::size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) fail("a comment is never closed");
      for (; position_ < end + 2; ++position_) line_ += text_[position_] == '\n' ? 1 : 0;
    } else if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      line_ += c == '\n' ? 1 : 0;
      ++position_;
    } else {
      return;
    }
  }
}

void Lexer::skip_string() {
  const std::size_t end = text_.find_first_of("\"\n", position_ + 1);
  if (end == std::string_view::npos || text_[end] != '"') fail("a string is never closed");
  position_ = end + 1;
}

void Lexer::skip_word(bool with_dots) {
  ++position_;
  while (true) {
    if (is_word_character(at(0)) || (with_dots && at(0) == '.')) {
      ++position_;
    } else if (at(0) == ':' && at(1) == ':') {
      position_ += 2;
    } else {
      return;
    }
  }
}

void Lexer::advance() {
  skip_blanks();
  const std::size_t start = position_;
  next_ = {.kind = Token::Kind::end, .text = {}, .line = line_};
  if (start == text_.size()) return;

  const char first = at(0);
  if (first == '"') {
    next_.kind = Token::Kind::string;
    skip_string();
  } else if (is_digit(first)) {
    next_.kind = Token::Kind::number;
    skip_word(true);
    const bool has_signed_exponent =
        (at(0) == '-' || at(0) == '+') && (text_[position_ - 1] | ' ') == 'e' &&
        text_.substr(start, position_ - start).find_first_of("xXfFdD") == std::string_view::npos;
    if (has_signed_exponent) skip_word(false);
  } else if (first == '.' || first == '%' || is_word_character(first)) {
    next_.kind = first == '.' ? Token::Kind::directive : Token::Kind::word;
    skip_word(first != '.');
  } else {
    next_.kind = Token::Kind::punctuation;
    ++position_;
  }
  next_.text = text_.substr(start, position_ - start);
}

}  // namespace sim::ptx
