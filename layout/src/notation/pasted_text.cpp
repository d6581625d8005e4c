#include <algorithm>
#include <charconv>

#include <layout/tmem.hpp>

#include "terms.hpp"

namespace layout {
namespace detail {
namespace {

using Kind = Term::Kind;

constexpr auto kNone = std::string_view::npos;

// Quotes, the spaces of web pages and chat programs, escaped line ends, and C++ namespaces.
constexpr std::string_view kBlanked[] = {
    "\\\"",   "\"",     "'",      "`",      "\u2018", "\u2019", "\u201C", "\u201D", "\u00A0",
    "\u2002", "\u2003", "\u2007", "\u2009", "\u200A", "\u200B", "\u202F", "\u2060", "\u3000",
    "\uFEFF", "\\n",    "\\\n",   "\\\r",   "cute::", "UMMA::", "GMMA::", "SM90::"};

// The result is as long as the text, so that an error's position holds for both.
std::string blanked(std::string_view pasted) {
  std::string text(pasted);
  const auto replace_all = [&](std::string_view from, char first) {
    for (std::size_t at = 0; (at = text.find(from, at)) != kNone;)
      text.replace(at, from.size(), first + std::string(from.size() - 1, ' '));
  };
  for (const std::string_view from : kBlanked) replace_all(from, ' ');
  replace_all("\u2218", 'o');
  // The DSL's print_tensor() gives `tensor(POINTER o LAYOUT, data=` and then the values.
  if (const std::size_t data = text.find(", data="); data != kNone)
    text.replace(data, kNone, ')' + std::string(text.size() - data - 1, ' '));
  return text;
}

// Reads what stands around the expression: `tOrP: bf16 LAYOUT @ 64`, `LAYOUT in fp32, at offset
// 32`.
class Surroundings {
 public:
  explicit Surroundings(std::string_view text) : text_(text) {}

  Term read() {
    bool has_label = false;
    bool has_word = false;
    skip(" >");  // A prompt.
    for (; at_ < text_.size(); skip(" ,")) {
      if (take_type() || take_qualifier()) {
        has_word = false;
      } else if (take_label()) {
        has_label = true;
        has_word = false;
      } else if (take_word()) {
        has_word = true;
      } else {
        break;
      }
    }
    Term term = read_expression(text_, at_);
    // `N:1` and `compose (4:1, 2:1)` are mistakes, and not labels before a shape.
    if (has_label && term.kind == Kind::number) throw SyntaxError("expected a number", 0);
    if (has_word && (term.kind == Kind::number || term.kind == Kind::tuple))
      throw SyntaxError("this is no type or operation, and a shape's label needs a ':'", 0);

    for (skip(" ,;."); take_qualifier();) skip(" ,;.");
    if (!is_ignorable(text_.substr(at_))) throw SyntaxError("expected the end of the text", at_);
    return term;
  }

  [[nodiscard]] const ElementType& element() const { return element_; }

  // Adds what the surroundings said to what the expression did.
  [[nodiscard]] ParsedTensor applied_to(ParsedTensor tensor) const {
    if (element_.bits != 0) {
      if ((tensor.element_bits != 0 && tensor.element_bits != element_.bits) ||
          (tensor.type && element_.type && tensor.type != element_.type))
        throw SyntaxError("this is not the type that the tensor itself gives", type_position_);
      tensor.element_bits = element_.bits;
      if (element_.type) tensor.type = element_.type;
    }
    if (tensor.offset_bits == 0) tensor.offset_bits = offset_bits_;
    if (tensor.offset_bits == 0 && tensor.element_bits != 0)
      tensor.offset_bits = counts_bits(tensor) ? 1 : tensor.element_bits;
    if (start_elements_ != 0 && tensor.element_bits == 0)
      throw SyntaxError("a start counts elements, so put their type first, such as fp32", 0);
    if (start_elements_ != 0 && tensor.layout.swizzle.bits != 0)
      throw SyntaxError("a swizzled layout takes its start as in Sw<3,3,3> o START o LAYOUT", 0);
    tensor.start_bit =
        checked_sum(checked_sum(tensor.start_bit, checked_product(start_column_, kColumnBits)),
                    checked_product(start_elements_, tensor.element_bits));
    return tensor;
  }

 private:
  // A Fragment's layout begins with 16 or more rows that are kLaneBits apart. In elements, such
  // rows would be several lanes apart, as in no MMA's operand.
  static bool counts_bits(const ParsedTensor& tensor) {
    const Layout& layout = tensor.layout;
    return layout.rank() == 2 && layout.leaves[0].extent >= 16 &&
           layout.leaves[0].stride == kLaneBits;
  }

  // The values that print_tensor() and cute.printf add, print_layout()'s grid, or a comment.
  static bool is_ignorable(std::string_view rest) {
    const bool is_grid =
        rest.find_first_not_of("0123456789 \t\r\n+-|") == kNone && rest.find('|') != kNone;
    const bool is_comment = (rest.starts_with("//") || rest.starts_with("# ")) &&
                            rest.find_first_not_of(" \r\n", rest.find('\n')) == kNone;
    const bool is_values = (rest.starts_with(':') || rest.starts_with('=')) &&
                           rest.find(':', 1) == kNone &&
                           rest.find_first_not_of(' ', 1) >= rest.find_first_of("\r\n");
    return rest.empty() || is_grid || is_comment || is_values;
  }

  // A space in `characters` stands for any white space.
  void skip(std::string_view characters) {
    while (at_ < text_.size() && (is_space(text_[at_]) || characters.find(text_[at_]) != kNone))
      ++at_;
  }

  [[nodiscard]] std::string_view word_at(std::size_t at) const {
    const std::string_view rest = text_.substr(at);
    return rest.substr(0, std::ranges::find_if_not(rest, is_name_char) - rest.begin());
  }

  [[nodiscard]] std::size_t after_spaces(std::size_t at) const {
    while (at < text_.size() && is_space(text_[at])) ++at;
    return at;
  }

  [[nodiscard]] char char_at(std::size_t at) const { return at < text_.size() ? text_[at] : '\0'; }

  bool take_type() {
    const std::string_view word = word_at(at_);
    const std::optional<ElementType> element = element_type(word);
    if (!element) return false;
    element_ = *element;
    type_position_ = at_;
    at_ += word.size();
    skip(":=");
    return true;
  }

  std::int64_t take_count() {
    skip(" ");
    const bool is_hex = text_.substr(at_).starts_with("0x") || text_.substr(at_).starts_with("0X");
    std::int64_t count = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_ + (is_hex ? 2 : 0),
                                              text_.data() + text_.size(), count, is_hex ? 16 : 10);
    if (error != std::errc{} || count < 0) throw SyntaxError("expected a start of 0 or more", at_);
    at_ = end - text_.data();
    return count;
  }

  // `@ N`, `at offset N`, `at column N`, `in TYPE`, `in bits`, `in bytes` or `in elements`.
  bool take_qualifier() {
    if (char_at(at_) == '@') {
      ++at_;
      start_elements_ = take_count();
      return true;
    }
    const std::string_view first = word_at(at_);
    const std::size_t next = after_spaces(at_ + first.size());
    const std::string_view second = word_at(next);
    if (first == "at" && (second == "offset" || second == "column")) {
      at_ = next + second.size();
      (second == "offset" ? start_elements_ : start_column_) = take_count();
    } else if (first == "in" && element_type(second)) {
      at_ = next;
      take_type();
    } else if (first == "in" && (second == "bits" || second == "bytes" || second == "elements")) {
      note_unit(text_.substr(at_, next + second.size() - at_));
      at_ = next + second.size();
      skip(":=");
    } else {
      return false;
    }
    return true;
  }

  void note_unit(std::string_view label) {
    std::string letters = folded(label);
    std::erase_if(letters, is_space);
    if (letters.ends_with("inbits")) offset_bits_ = 1;
    if (letters.ends_with("inbytes")) offset_bits_ = 8;
  }

  [[nodiscard]] bool begins_number(std::size_t at) const {
    at += char_at(at) == '_' ? 1 : 0;
    return is_digit(char_at(at + (char_at(at) == '-' ? 1 : 0)));
  }

  // Words that end in `:` or `=`, such as `[rank0]:` or `sA (stage 0) =`. The colon of a layout
  // must not pass for a label's, so a label has no `o` and no shape in it.
  bool take_label() {
    if (begins_number(at_) || char_at(at_) == '(' || char_at(at_) == '#') return false;
    std::size_t at = at_;
    bool ends_in_number = false;
    while (char_at(at) != ':' && char_at(at) != '=') {
      const std::string_view word = word_at(at);
      if (!word.empty()) {
        if (word == "o" && at != at_) return false;
        ends_in_number = begins_number(at);
        at += word.size();
      } else if (char_at(at) == '(') {
        const std::size_t end = text_.find_first_of("():=,", at + 1);
        if (char_at(end) != ')' || !is_letter(char_at(at + 1))) return false;
        at = end + 1;
      } else if (is_space(char_at(at)) ||
                 std::string_view("[].,%>$*-/").find(char_at(at)) != kNone) {
        ++at;
      } else {
        return false;
      }
    }
    // `stage 0: ...` is a label, and `layout 4:2` and `layout 4 : 2` are not.
    if (at == at_ || (ends_in_number && char_at(at) == ':' &&
                      (is_space(char_at(at - 1)) || !is_space(char_at(at + 1)))))
      return false;
    note_unit(text_.substr(at_, at - at_));
    at_ = at + 1;
    return true;
  }

  // One word of a label with no colon, as from Python's print("sA", sA) or in our own tables.
  bool take_word() {
    const std::string_view word = word_at(at_);
    const std::size_t end = at_ + word.size();
    if (word.empty() || !is_letter(word[0]) || is_operation(word) ||
        (!is_space(char_at(end)) && char_at(end) != ','))
      return false;
    const std::size_t next = after_spaces(end);
    if (next == text_.size() || char_at(next) == '<' || word_at(next) == "o") return false;
    at_ = end;
    return true;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  ElementType element_;
  std::size_t type_position_ = 0;
  int offset_bits_ = 0;
  std::int64_t start_elements_ = 0;
  std::int64_t start_column_ = 0;
};

void lower(Term& term, std::span<const int> shape, const ElementType& element) {
  if (is_triton_form(term)) {
    term = {.kind = Kind::constant,
            .position = term.position,
            .value = evaluate_triton_form(term, shape, element)};
    return;
  }
  for (Term& part : term.parts) lower(part, shape, element);
  lower_cute_form(term);
}

}  // namespace
}  // namespace detail

ParsedTensor parse_tensor(std::string_view text, std::span<const int> shape) {
  if (text.size() > detail::kMaxTextBytes)
    throw SyntaxError("the text is longer than 4096 bytes", detail::kMaxTextBytes);
  const std::string plain = detail::blanked(text);
  detail::Surroundings surroundings(plain);
  detail::Term term = surroundings.read();
  detail::lower(term, shape, surroundings.element());
  return surroundings.applied_to(detail::evaluate(term));
}

Layout parse(std::string_view text) { return parse_tensor(text).layout; }

}  // namespace layout
