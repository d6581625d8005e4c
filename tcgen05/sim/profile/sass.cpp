#include "sim/profile/sass.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "sim/findings/finding.hpp"

namespace sim::profile {
namespace {

using std::string_view;

void require(bool holds, string_view what) {
  if (!holds) throw Unsupported("nvdisasm's listing " + std::string(what));
}

string_view after(string_view text, string_view mark) {
  const std::size_t at = text.find(mark);
  return at == string_view::npos ? string_view() : text.substr(at + mark.size());
}

// Removes and returns what precedes the first of `ends`, without the blanks before it.
string_view take(string_view& text, string_view ends) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  const string_view taken = text.substr(0, text.find_first_of(ends));
  text.remove_prefix(std::min(taken.size() + 1, text.size()));
  return taken;
}

template <class T>
T number_at(string_view text, int base) {
  T value = 0;
  require(std::from_chars(text.begin(), text.end(), value, base).ec == std::errc(),
          "lacks a number");
  return value;
}

// NVIDIA does not document these bits. Their meanings are from Huerta et al., arXiv 2503.20481.
void read_scheduling(Sass& instruction, std::uint64_t second_word) {
  const std::uint64_t bits = second_word >> 41;
  instruction.stall = bits & 15;
  instruction.yields = (bits >> 4 & 1) == 0;
  instruction.write_scoreboard = bits >> 5 & 7;
  instruction.read_scoreboard = bits >> 8 & 7;
  instruction.wait_mask = bits >> 11 & 63;
}

bool names_helper(string_view text) {
  return text.find("$__cuda_sm20_") != string_view::npos ||
         text.find("$__cuda_sm3x_") != string_view::npos;
}

class Parser {
 public:
  std::vector<Sass> parse(string_view listing) && {
    while (!listing.empty()) {
      const string_view line = take(listing, "\n");
      if (line.starts_with("//## ")) {
        ptx_line_ = number_at<int>(after(line, ", line "), 10);
      } else if (line.starts_with("/* 0x") && !code_.empty()) {
        read_scheduling(code_.back(), number_at<std::uint64_t>(after(line, "0x"), 16));
      } else if (line.starts_with("/*")) {
        read_instruction(after(line, "*/"));
      } else if (line.ends_with(':')) {
        labels_[line.substr(0, line.size() - 1)] = next();
        if (!line.starts_with('.')) is_in_helper_ = names_helper(line);
      }
    }
    require(!code_.empty(), "has no instructions");
    link();
    return std::move(code_);
  }

 private:
  [[nodiscard]] std::uint32_t next() const { return static_cast<std::uint32_t>(code_.size()); }

  void read_instruction(string_view text) {
    text = text.substr(0, text.find(';'));
    string_view word = take(text, " ");
    Sass instruction{.mnemonic = {},
                     .ptx_line = ptx_line_,
                     .is_predicated = word.starts_with('@'),
                     .is_in_helper = is_in_helper_};
    instruction.mnemonic = instruction.is_predicated ? take(text, " ") : word;
    const string_view opcode = instruction.opcode();
    const bool is_call = instruction.mnemonic.starts_with("CALL.REL");
    const bool jumps = is_call || opcode == "BRA" || opcode.starts_with("BRX");
    const bool leaves = jumps || opcode == "EXIT" || opcode == "RET" || opcode == "BPT";
    // A branch may have its condition as an operand, before the label.
    const bool has_condition = opcode == "BRA" && text.find(',') < text.find('`');
    instruction.falls_through =
        !leaves || instruction.is_predicated || has_condition || instruction.has(".DIV");
    // BRA.DIV leads to a slow copy of a shuffle or vote, for lanes that have failed to reconverge.
    if (jumps && !instruction.has(".DIV")) {
      const string_view table = after(text, "BRANCH_TARGETS");
      string_view labels = table.empty() ? after(text, "`(") : table;
      labels = labels.substr(0, labels.find_first_of("\")"));
      while (!labels.empty()) jumps_.emplace_back(next(), take(labels, ","));
    }
    if (instruction.has("DEPBAR.LE")) {
      instruction.still_pending = number_at<std::uint8_t>(after(text, "0x"), 16);
      if (opcode == "DEPBAR")
        instruction.counted_scoreboard = number_at<std::uint8_t>(after(text, "SB"), 10);
    }
    if (const string_view offset = after(text, "+0x");
        !offset.empty() && (opcode == "LDL" || opcode == "STL"))
      instruction.local_offset = number_at<std::uint32_t>(offset, 16);
    if (const string_view bank = after(text, "c[0x"); after(bank, "][").starts_with("0x"))
      instruction.constant = {.bank = number_at<std::uint32_t>(bank, 16),
                              .offset = number_at<std::uint32_t>(after(bank, "][0x"), 16)};
    if (!opcode.ends_with("MMA")) read_operands(instruction, text);
    if (is_call && !names_helper(text)) return_places_.push_back(next() + 1);
    code_.push_back(std::move(instruction));
  }

  // A register's bank is its number's parity. The first operand that is no predicate is the result.
  void read_operands(Sass& instruction, string_view text) {
    std::array<int, kSources> seen{-1, -1, -1};
    for (int slot = instruction.opcode().ends_with("SETP") ? 0 : -1;
         !text.empty() && slot < kSources;) {
      string_view operand = take(text, ",");
      operand.remove_prefix(std::min(operand.find_first_not_of("-|~!"), operand.size()));
      if (operand.starts_with('P') || operand.starts_with("UP")) continue;
      int number = 0;
      const bool is_register =
          operand.starts_with('R') &&
          std::from_chars(operand.begin() + 1, operand.end(), number).ec == std::errc() &&
          number >= 0;
      if (is_register && slot >= 0 && std::ranges::count(seen, number) == 0) {
        const bool is_pair = operand.find("x2") != string_view::npos;
        for (int bank = 0; bank < kRegisterBanks; ++bank) {
          if (!is_pair && bank != number % kRegisterBanks) continue;
          ++instruction.reads[bank];
          std::optional<int>& kept = kept_[slot][bank];
          if (kept != number) ++instruction.reads_with_reuse[bank];
          kept = operand.find(".reuse") != string_view::npos ? std::optional(number) : std::nullopt;
        }
        seen[slot] = number;
      }
      ++slot;
    }
  }

  // A return may go to any caller, and the path that a warp took decides which. A call to code
  // outside the listing takes no time.
  void link() {
    for (const auto& [from, label] : jumps_) {
      const auto target = labels_.find(label);
      if (target == labels_.end() || target->second == next()) {
        code_[from].falls_through = true;
      } else if (names_helper(label)) {
        code_[from].falls_through = true;
        code_[from].helper = target->second;
      } else {
        code_[from].targets.push_back(target->second);
      }
    }
    std::erase(return_places_, next());
    constexpr std::size_t kMaxReturnEdges = 1 << 22;
    const std::size_t returns = std::ranges::count(code_, "RET", &Sass::opcode);
    require(returns * return_places_.size() <= kMaxReturnEdges, "has too many calls");
    for (Sass& instruction : code_) {
      if (instruction.opcode() == "RET") instruction.targets = return_places_;
    }
    code_.back().falls_through = false;
  }

  static constexpr int kSources = 3;

  std::vector<Sass> code_;
  // The reuse cache holds a register for each operand and bank, until the next read of those two.
  std::array<std::array<std::optional<int>, kRegisterBanks>, kSources> kept_{};
  int ptx_line_ = 0;
  bool is_in_helper_ = false;
  std::map<string_view, std::uint32_t> labels_;
  std::vector<std::pair<std::uint32_t, string_view>> jumps_;
  std::vector<std::uint32_t> return_places_;
};

}  // namespace

std::vector<Sass> parse_sass(string_view listing) {
  require(listing.size() <= kMaxListingBytes, "is longer than 256 MiB");
  return Parser().parse(listing);
}

}  // namespace sim::profile
