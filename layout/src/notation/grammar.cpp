#include <algorithm>
#include <charconv>

#include "terms.hpp"

namespace layout::detail {
namespace {

using Kind = Term::Kind;

constexpr int kMaxDepth = 32;

// text       = {alias "=" expression} [expression]
// expression = term ["o" expression]
// term       = atom [":" atom]
// atom       = number | address | number {"x" number} ["x" atom] | list | name [list]
//            | name "[" number "b]" ["(" anything ")"]
// list       = items in ( ), < >, [ ] or { }, each an expression or name "=" expression
class Parser {
 public:
  Parser(std::string_view text, std::size_t& at) : text_(text), at_(at) {}

  // Triton's IR defines aliases such as `#shared` above the types that use them.
  Term whole() {
    for (skip_spaces(); peek() == '#'; skip_spaces()) {
      const std::size_t start = at_;
      const std::size_t expanded_before = expanded_bytes_;
      const std::string_view name = take_name();
      if (!accept('=')) {
        at_ = start;
        break;
      }
      Term meaning = expression(0);
      accept(',');
      aliases_.push_back({.name = name,
                          .meaning = std::move(meaning),
                          .bytes = at_ - start + expanded_bytes_ - expanded_before});
    }
    const bool has_more = peek() == '!' || peek() == '#' || is_letter(peek());
    if (aliases_.empty() || has_more) return expression(0);
    if (std::ranges::count(aliases_, false, &Alias::is_used) > 1)
      fail("this defines several encodings: add the type that uses one, or paste only that one");
    return aliases_.back().meaning;
  }

 private:
  struct Alias {
    std::string_view name;
    Term meaning;
    std::size_t bytes;  // Of its text, with the aliases in that written out.
    bool is_used = false;
  };

  [[noreturn]] void fail(const std::string& cause) const { throw SyntaxError(cause, at_); }
  [[nodiscard]] char peek(std::size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\0';
  }

  // Where the character is itself the cause, that says more than what was expected.
  [[noreturn]] void fail_expecting(const std::string& what) const {
    if (static_cast<unsigned char>(peek()) >= 0x80) fail("this character is not ASCII; " + what);
    if (peek() == '?')
      fail("this value is dynamic: put its number here, or print it at run time with cute.printf");
    if (text_.substr(at_).starts_with("...")) fail("the text was shortened here");
    fail(what);
  }

  void skip_spaces() {
    while (is_space(peek())) ++at_;
  }

  bool accept(char c) {
    skip_spaces();
    if (peek() != c) return false;
    ++at_;
    return true;
  }

  std::string_view take_name() {
    const std::size_t start = at_++;
    while (is_name_char(peek()) || (peek() == '.' && is_letter(peek(1)))) ++at_;
    return text_.substr(start, at_ - start);
  }

  // CuTe joins a swizzle to its pointer with `_`, which means what `o` does there.
  bool accept_composition(const Term& left) {
    if (left.kind == Kind::angled && peek() == '_') return accept('_');
    const std::size_t end_of_left = at_;
    if (accept('o') && !is_letter(peek())) return true;
    at_ = end_of_left;
    return false;
  }

  Term expression(int depth) {
    Term left = atom(depth);
    const std::size_t start = left.position;
    const std::size_t end_of_atom = at_;
    if (accept(':')) {
      left = {.kind = Kind::strided, .position = start, .parts = {std::move(left), atom(depth)}};
    } else {
      at_ = end_of_atom;
    }
    if (!accept_composition(left)) return left;
    return {
        .kind = Kind::chain, .position = start, .parts = {std::move(left), expression(depth + 1)}};
  }

  Term atom(int depth) {
    skip_spaces();
    if (depth >= kMaxDepth) fail("the text nests more than 32 deep");
    Term term{.position = at_};
    if (accept('(')) return list(std::move(term), Kind::tuple, ')', depth);
    if (accept('{')) return list(std::move(term), Kind::tuple, '}', depth);
    if (accept('<')) return list(std::move(term), Kind::tiler, '>', depth);
    if (accept('[')) return list(std::move(term), Kind::tiler, ']', depth);
    if (peek() == '_' && (is_digit(peek(1)) || peek(1) == '-')) ++at_;  // CuTe marks constants so.
    if (is_digit(peek()) || peek() == '-') return numeric(std::move(term), depth);
    if (is_letter(peek()) || peek() == '_' || peek() == '#' || peek() == '!')
      return named(std::move(term), depth);
    fail_expecting(at_ < text_.size() ? "expected a number, a bracket or a name"
                                      : "the text ends too early");
  }

  template <class T>
  T take_number(int base = 10) {
    T value = 0;
    const auto [end, error] =
        std::from_chars(text_.data() + at_, text_.data() + text_.size(), value, base);
    if (error != std::errc{}) fail("expected a number that fits in 63 bits");
    at_ = end - text_.data();
    return value;
  }

  Term numeric(Term term, int depth) {
    if (peek() == '0' && peek(1) == 'x') {
      at_ += 2;
      term.kind = Kind::address;
      term.number = static_cast<std::int64_t>(take_number<std::uint64_t>(16));
      return term;
    }
    term.number = take_number<std::int64_t>();
    if (peek() == '@' || peek() == '/') {
      fail(
          "these strides are coordinates, as in a TMA or identity tensor, so the layout gives no "
          "offsets");
    }
    if (peek() != 'x') return term;

    Term shaped{.kind = Kind::shaped, .position = term.position, .parts = {term}};
    while (peek() == 'x') {
      ++at_;
      if (!is_digit(peek())) {
        shaped.name = atom(depth + 1).name;
        break;
      }
      shaped.parts.push_back({.position = at_, .number = take_number<std::int64_t>()});
    }
    return shaped;
  }

  Term named(Term term, int depth) {
    term.kind = Kind::name;
    term.name = take_name();
    if (term.name == "OpResult" || term.name == "tensor_value")
      expect(false, term, "this tensor has no pointer: paste only what follows its 'o'");
    if (term.name.ends_with("sparse"))
      expect(false, term, "a sparse pointer is not read: paste the layout that follows its 'o'");
    if (peek() == '[') return indexed(std::move(term));
    const std::size_t end_of_name = at_;
    if (accept('(')) return list(std::move(term), Kind::call, ')', depth);
    if (accept('<')) return list(std::move(term), Kind::angled, '>', depth);
    at_ = end_of_name;

    const auto alias = std::ranges::find(aliases_, term.name, &Alias::name);
    if (alias == aliases_.end()) return term;
    alias->is_used = true;
    expanded_bytes_ += alias->bytes;
    expect(expanded_bytes_ <= kMaxTextBytes, term, "the aliases stand for more than 4096 bytes");
    return alias->meaning;
  }

  Term indexed(Term term) {
    ++at_;
    term.kind = Kind::indexed;
    term.number = take_number<std::int64_t>();
    if (!accept('b') || !accept(']')) fail_expecting("expected 'b]'");
    Term& inside = term.parts.emplace_back(Term{.kind = Kind::name, .position = at_});
    if (peek() != '(') return term;
    inside.position = ++at_;
    for (int open = 1; (open += (peek() == '(' ? 1 : 0) - (peek() == ')' ? 1 : 0)) > 0; ++at_) {
      if (at_ >= text_.size()) fail("expected ')'");
    }
    inside.name = text_.substr(inside.position, at_++ - inside.position);
    return term;
  }

  Term list(Term term, Kind kind, char closer, int depth) {
    term.kind = kind;
    while (!accept(closer)) {
      Term& item = term.parts.emplace_back(expression(depth + 1));
      if (item.kind == Kind::name && accept('=')) {
        item.kind = Kind::field;
        item.parts = {expression(depth + 1)};
      }
      if (!accept(',') && peek() != closer)
        fail_expecting(std::string("expected ',' or '") + closer + "'");
    }
    return term;
  }

  std::string_view text_;
  std::size_t& at_;
  std::vector<Alias> aliases_;
  std::size_t expanded_bytes_ = 0;
};

}  // namespace

Term read_expression(std::string_view text, std::size_t& at) { return Parser(text, at).whole(); }

}  // namespace layout::detail
