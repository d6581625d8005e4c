#include <algorithm>
#include <cctype>
#include <charconv>
#include <vector>

#include <layout/notation.hpp>

#include "terms.hpp"

namespace layout {
namespace {

using detail::Term;
using Kind = Term::Kind;

constexpr std::size_t kMaxLength = 4096;
constexpr int kMaxDepth = 32;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return std::isalpha(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// expression = term {"o" term}
// term       = atom [":" atom]
// atom       = number | "_" | "(" list ")" | "<" list ">" | name ["(" list ")" | "<" list ">"]
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Term whole() {
    if (text_.size() > kMaxLength)
      throw SyntaxError("the text is longer than 4096 bytes", kMaxLength);
    Term term = expression(0);
    skip_spaces();
    if (at_ < text_.size()) fail("expected the end of the text");
    return term;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw SyntaxError(cause, at_); }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }

  void skip_spaces() {
    while (std::isspace(static_cast<unsigned char>(peek())) != 0) ++at_;
  }

  bool accept(char c) {
    skip_spaces();
    if (peek() != c) return false;
    ++at_;
    return true;
  }

  Term expression(int depth) {
    skip_spaces();
    if (depth >= kMaxDepth) fail("the text nests more than 32 deep");
    Term left = atom(depth);
    const std::size_t start = left.position;
    if (accept(':'))
      left = {.kind = Kind::strided, .position = start, .parts = {std::move(left), atom(depth)}};
    if (!accept('o')) return left;
    return {
        .kind = Kind::chain, .position = start, .parts = {std::move(left), expression(depth + 1)}};
  }

  Term atom(int depth) {
    skip_spaces();
    Term term{.position = at_};
    if (accept('(')) return list(std::move(term), Kind::tuple, ')', depth);
    if (accept('<')) return list(std::move(term), Kind::tiler, '>', depth);
    if (accept('[')) return list(std::move(term), Kind::tiler, ']', depth);
    if (peek() == '_' && (is_digit(peek(1)) || peek(1) == '-')) ++at_;  // CuTe marks constants so.
    if (is_digit(peek()) || peek() == '-') return number(std::move(term));
    if (!is_letter(peek()))
      fail(at_ < text_.size() ? "expected a number, a bracket or a name"
                              : "the text ends too early");

    while (is_letter(peek()) || is_digit(peek())) ++at_;
    term.kind = Kind::name;
    term.name = text_.substr(term.position, at_ - term.position);
    if (term.name == "smem_ptr") return pointer(std::move(term));
    if (accept('(')) return list(std::move(term), Kind::call, ')', depth);
    return accept('<') ? list(std::move(term), Kind::swizzle, '>', depth) : term;
  }

  Term number(Term term) {
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), term.number);
    if (error != std::errc{}) fail("expected a number that fits in 63 bits");
    at_ = end - text_.data();
    return term;
  }

  // CuTe prints `smem_ptr[16b](unset)` between a swizzle on bytes and a layout of 16-bit elements.
  Term pointer(Term term) {
    if (!accept('[')) fail("expected '['");
    term = number(std::move(term));
    if (!accept('b') || !accept(']') || !accept('(')) fail("expected 'b]('");
    at_ = std::min(text_.find(')', at_), text_.size());
    if (!accept(')')) fail("expected ')'");
    term.kind = Kind::pointer;
    return term;
  }

  Term list(Term term, Kind kind, char closer, int depth) {
    term.kind = kind;
    while (true) {
      term.parts.push_back(expression(depth + 1));
      const bool has_comma = accept(',');
      if (accept(closer)) return term;
      if (!has_comma) fail(std::string("expected ',' or '") + closer + "'");
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

Layout parse(std::string_view text) { return detail::evaluate(Parser(text).whole()); }

}  // namespace layout
