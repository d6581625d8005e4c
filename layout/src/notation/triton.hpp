// Triton's layout encodings, as its IR and Gluon's Python print them.
//
// Triton defines a layout by what each bit of an index stands for, and all extents are powers of
// two. So each encoding here lists a stride for each bit, and a bit becomes a leaf of extent 2.
#pragma once

#include <algorithm>
#include <bit>
#include <numeric>

#include "terms.hpp"

namespace layout::detail::triton {

using std::int64_t;
using Kind = Term::Kind;
using Numbers = std::vector<int64_t>;
using Keys = std::initializer_list<std::string_view>;
/// A coordinate for each bit of an index. The index's own coordinate is the XOR of its bits'.
using Bases = std::vector<Numbers>;

inline constexpr int64_t kMaxExtent = 1 << 20;

inline constexpr const char* kUseLinearForm =
    "; paste what Gluon's to_linear_layout(layout, shape) gives for one CTA";

inline int log2_of(int64_t power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

inline bool is_power(int64_t value) { return value > 0 && (value & (value - 1)) == 0; }

inline int64_t power(const Term& term) {
  expect(is_power(number(term)) && term.number <= kMaxExtent, term,
         "expected a power of two, up to 2^20");
  return term.number;
}

inline const std::vector<Term>& items(const Term& term) {
  expect(term.kind == Kind::tiler || term.kind == Kind::tuple, term, "expected a list");
  return term.parts;
}

inline Numbers numbers(const std::vector<Term>& terms, int64_t (*read)(const Term&) = number) {
  Numbers values;
  for (const Term& term : terms) values.push_back(read(term));
  return values;
}

/// An encoding's name and parameters, in the IR's spelling or Gluon's.
class Encoding {
 public:
  explicit Encoding(const Term& term) : term_(term) {
    expect(term.kind != Kind::name || term.name.find('.') != std::string_view::npos, term,
           std::string(term.name) + " is an alias: paste the line that defines it too, above this");
    for (const Term& part : term.parts) {
      for (const Term& field :
           part.kind == Kind::tuple ? std::span(part.parts) : std::span(&part, 1)) {
        expect(field.kind == Kind::field, field, "expected name = value");
        unread_.push_back(&field);
      }
    }
  }

  [[nodiscard]] const Term& term() const { return term_; }

  /// The dialect's name does not count, since it has changed between releases.
  [[nodiscard]] bool is(Keys names) const {
    return std::ranges::count(names, folded(term_.name.substr(term_.name.rfind('.') + 1))) != 0;
  }

  const Term* take_if_there(Keys keys) {
    const auto found = std::ranges::find_if(
        unread_, [&](const Term* field) { return std::ranges::count(keys, folded(field->name)); });
    if (found == unread_.end()) return nullptr;
    const Term* value = (*found)->parts.data();
    unread_.erase(found);
    return value;
  }

  /// The first key is the IR's spelling, which the message shows.
  const Term& take(std::string_view key, std::string_view gluon_key = {}) {
    const Term* value = take_if_there({folded(key), gluon_key});
    if (value == nullptr)
      throw SyntaxError("this encoding needs " + std::string(key), term_.position);
    return *value;
  }

  bool take_flag(std::string_view key) {
    const Term* value = take_if_there({key});
    if (value == nullptr) return false;
    const std::string word = folded(value->name);
    expect(word == "true" || word == "false", *value, "expected true or false");
    return word == "true";
  }

  Numbers take_powers(std::string_view key, std::size_t rank) {
    const Term& list = take(key);
    expect(items(list).size() == rank, list, "expected a number for each axis of the shape");
    return numbers(list.parts, power);
  }

  /// The axes, from the fastest to the slowest.
  Numbers take_order() {
    const Term& list = take("order");
    const Numbers order = numbers(items(list));
    Numbers axes(order.size());
    std::iota(axes.begin(), axes.end(), 0);
    expect(!order.empty() && std::ranges::is_permutation(order, axes), list,
           "expected each axis once");
    return order;
  }

  /// A parameter that was not read may move elements, unless it is off, empty or all ones.
  void require_all_read() const {
    for (const Term* field : unread_) {
      const Term& value = field->parts[0];
      const std::string key = folded(field->name);
      const bool is_one_cta =
          key.starts_with("cta") &&
          (value.kind == Kind::number
               ? value.number == 1
               : std::ranges::count(value.parts, 1, &Term::number) == std::ssize(value.parts));
      expect(is_one_cta || folded(value.name) == "false" || value.name == "None" ||
                 (value.kind == Kind::tiler && value.parts.empty()) || key == "ctaorder" ||
                 key == "alignment" || key == "versionminor",
             *field,
             "a layout with this " + std::string(field->name) + " is not read" + kUseLinearForm);
    }
  }

 private:
  const Term& term_;
  std::vector<const Term*> unread_;
};

Layout from_bit_strides(const Numbers& strides);
void require_shape(const Encoding& encoding, const Numbers& shape);

Bases take_bases(Encoding& encoding, std::string_view key, std::string_view gluon_key);
/// The smallest shape that holds all the bases.
Numbers shape_of(const Bases& bases, const Term& term);
/// Each basis as a column-major index. What lies beyond the shape is a copy, so it counts as 0.
Numbers indices_of(const Bases& bases, const Numbers& shape);

/// From a coordinate to an offset in elements. Empty if the encoding is not one of memory.
std::optional<ParsedTensor> in_memory(Encoding& encoding, const Numbers& shape, int element_bits);
/// From (thread, register) to the element's column-major index, as CuTe's thread-value layouts.
Layout in_registers(Encoding& encoding, Numbers shape);

}  // namespace layout::detail::triton
