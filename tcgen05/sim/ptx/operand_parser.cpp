#include "sim/ptx/operand_parser.hpp"

#include <fmt/core.h>

#include <bit>
#include <charconv>

namespace sim::ptx {
namespace {

using Kind = Operand::Kind;

template <class T, class Base>
T read_digits(const Lexer& lexer, std::string_view digits, Base base) {
  T value{};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, base);
  if (error != std::errc{} || end != digits.end())
    lexer.fail(fmt::format("'{}' is not a 64-bit number", lexer.peek().text));
  return value;
}

Operand read_literal(const Lexer& lexer) {
  std::string_view text = lexer.peek().text;
  const auto literal = [&](Kind kind, std::string_view digits, int base) {
    return Operand{
        .kind = kind,
        .value = static_cast<std::int64_t>(read_digits<std::uint64_t>(lexer, digits, base))};
  };
  if (text.ends_with('U')) text.remove_suffix(1);
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | ' ') : ' ';
  if (prefix == 'f') return literal(Kind::f32, text.substr(2), 16);
  if (prefix == 'd') return literal(Kind::f64, text.substr(2), 16);
  if (prefix == 'x') return literal(Kind::integer, text.substr(2), 16);
  if (prefix == 'b') return literal(Kind::integer, text.substr(2), 2);
  if (text.find_first_of(".eE") != std::string_view::npos) {
    return {.kind = Kind::f64,
            .value = std::bit_cast<std::int64_t>(
                read_digits<double>(lexer, text, std::chars_format::general))};
  }
  return literal(Kind::integer, text, text.starts_with('0') ? 8 : 10);
}

Operand parse_number(Lexer& lexer) {
  const bool negative = lexer.accept("-");
  if (lexer.peek().kind != Token::Kind::number) lexer.fail_expecting("an operand");
  Operand number = read_literal(lexer);
  lexer.take();
  if (!negative) return number;
  const auto bits = static_cast<std::uint64_t>(number.value);
  const std::uint64_t sign = std::uint64_t{1} << (number.kind == Kind::f32 ? 31 : 63);
  number.value = static_cast<std::int64_t>(number.kind == Kind::integer ? 0 - bits : bits ^ sign);
  return number;
}

Operand parse_term(Lexer& lexer) {
  if (lexer.accept("_")) return {.kind = Kind::sink};
  const bool negated = lexer.accept("!");
  Operand term = lexer.peek().kind == Token::Kind::word
                     ? Operand{.kind = Kind::name, .name = lexer.take().text}
                     : parse_number(lexer);
  term.negated = negated;
  if (term.name == "generic" && lexer.accept("(")) {
    // Global and generic addresses are the same here.
    term.name = lexer.expect(Token::Kind::word, "a variable");
    lexer.expect(")");
  }
  while (lexer.accept("+") || lexer.peek().text == "-") {
    term.value = static_cast<std::int64_t>(static_cast<std::uint64_t>(term.value) +
                                           parse_number(lexer).value);
  }
  return term;
}

Operand parse_list(Lexer& lexer, Kind kind, std::string_view closer, int depth) {
  if (depth >= kMaxNesting) lexer.fail(fmt::format("brackets nest more than {} deep", kMaxNesting));
  Operand list{.kind = kind};
  if (kind == Kind::list && lexer.accept(closer)) return list;
  do {
    list.parts.push_back(parse_operand(lexer, depth + 1));
  } while (lexer.accept(","));
  lexer.expect(closer);
  return list;
}

}  // namespace

Operand parse_operand(Lexer& lexer, int depth) {
  if (lexer.accept("{")) return parse_list(lexer, Kind::list, "}", depth);
  if (lexer.accept("(")) return parse_list(lexer, Kind::list, ")", depth);
  if (lexer.accept("[")) return parse_list(lexer, Kind::address, "]", depth);
  Operand first = parse_term(lexer);
  if (!lexer.accept("|")) return first;
  return {.kind = Kind::pair, .parts = {first, parse_term(lexer)}};
}

std::int64_t parse_count(Lexer& lexer, std::int64_t limit) {
  const Operand number = parse_number(lexer);
  if (number.kind != Kind::integer || number.value < 0 || number.value > limit) {
    lexer.fail(fmt::format("expected a whole number up to {}", limit));
  }
  return number.value;
}

}  // namespace sim::ptx
