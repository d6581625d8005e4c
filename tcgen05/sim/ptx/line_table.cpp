#include "sim/ptx/line_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "sim/findings/finding.hpp"

namespace sim::ptx {
namespace {

constexpr int kMaxInlineDepth = 64;

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }

  std::string_view take(std::uint64_t count) {
    if (count > rest_.size()) throw Unsupported("the machine code's line table is damaged");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t fixed(int bytes) {
    std::uint64_t value = 0;
    for (int i = 0; i < bytes; ++i) value |= std::uint64_t{std::uint8_t(take(1)[0])} << 8 * i;
    return value;
  }

  std::uint64_t leb128(bool is_signed = false) {
    std::uint64_t value = 0;
    for (int shift = 0; shift < 57; shift += 7) {
      const std::uint64_t byte = fixed(1);
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80)
        return is_signed && byte >= 0x40 ? value | ~std::uint64_t{0} << shift << 7 : value;
    }
    return value;
  }

  std::string text() {
    const std::string_view word = take(rest_.find('\0'));
    take(1);
    return std::string(word);
  }

 private:
  std::string_view rest_;
};

std::vector<std::string> read_files(Reader& header) {
  std::vector<std::string> folders;
  while (!folders.emplace_back(header.text()).empty()) {
  }
  std::vector<std::string> files;
  for (std::string name; !(name = header.text()).empty();) {
    const std::uint64_t folder = header.leb128();
    header.leb128();  // Its time and size.
    header.leb128();
    const bool has_folder = folder > 0 && folder < folders.size() && !name.starts_with('/');
    files.push_back(has_folder ? folders[folder - 1] + '/' + name : name);
  }
  return files;
}

// The directives for a row and its callers, outermost first. The column tells the depths apart.
std::string directives_of(const LineTable::Sequence& rows, const LineTable::Row& innermost) {
  std::vector stack{&innermost};
  while (stack.size() < kMaxInlineDepth && stack.back()->caller - 1 < rows.size())
    stack.push_back(&rows[stack.back()->caller - 1]);
  std::string text;
  std::string caller;
  for (int depth = 0; !stack.empty(); ++depth, stack.pop_back()) {
    const std::string place =
        fmt::format("{} {} {}", stack.back()->file, stack.back()->line, depth);
    text += fmt::format(".loc {}{} ", place, caller);
    caller = ", inlined_at " + place;
  }
  return text;
}

std::map<std::int64_t, std::string> directives_by_line(const LineTable& ptx_lines,
                                                       const LineTable& source_lines) {
  std::map<std::int64_t, std::string> directives;
  if (ptx_lines.sequences.size() != source_lines.sequences.size()) return directives;
  for (std::size_t function = 0; function < ptx_lines.sequences.size(); ++function) {
    const LineTable::Sequence& rows = source_lines.sequences[function];
    for (const LineTable::Row& row : ptx_lines.sequences[function]) {
      const auto after = std::ranges::upper_bound(rows, row.address, {}, &LineTable::Row::address);
      if (after != rows.begin() && after[-1].line > 0 && !directives.contains(row.line))
        directives[row.line] = directives_of(rows, after[-1]);
    }
  }
  return directives;
}

}  // namespace

LineTable::LineTable(std::string_view section) {
  enum Opcode : std::uint8_t {
    extended,
    copy,
    advance_pc,
    advance_line,
    set_file,
    const_add_pc = 8,
    fixed_advance_pc
  };
  constexpr std::uint64_t kEndSequence = 1;
  constexpr std::uint64_t kInlinedCall = 0x90;

  Reader whole(section);
  Reader program(whole.take(whole.fixed(4)));
  program.fixed(2);  // The version.
  Reader header(program.take(program.fixed(4)));
  const std::uint64_t step = header.fixed(1);
  header.fixed(1);
  const int line_base = static_cast<int>(header.fixed(1) ^ 0x80) - 0x80;
  const std::uint64_t line_range = std::max<std::uint64_t>(header.fixed(1), 1);
  const std::uint64_t first_special = header.fixed(1);
  const std::string_view argument_counts = header.take(first_special - 1);
  files = read_files(header);

  constexpr Row kStart{.address = 0, .file = 1, .line = 1, .caller = 0};
  Sequence rows;
  for (Row row = kStart; !program.is_done();) {
    const std::uint64_t opcode = program.fixed(1);
    if (opcode >= first_special) {
      row.address += (opcode - first_special) / line_range * step;
      row.line += line_base + static_cast<int>((opcode - first_special) % line_range);
      rows.push_back(row);
      continue;
    }
    switch (opcode) {
      case extended: {
        Reader operands(program.take(program.leb128()));
        const std::uint64_t kind = operands.fixed(1);
        if (kind == kInlinedCall) row.caller = operands.leb128();
        if (kind != kEndSequence) break;
        sequences.push_back(std::exchange(rows, {}));
        row = kStart;
        break;
      }
      case copy: rows.push_back(row); break;
      case advance_pc: row.address += program.leb128() * step; break;
      case advance_line: row.line += static_cast<std::int32_t>(program.leb128(true)); break;
      case set_file: row.file = program.leb128(); break;
      case const_add_pc: row.address += (255 - first_special) / line_range * step; break;
      case fixed_advance_pc: row.address += program.fixed(2); break;
      default:
        for (int i = 0; i < argument_counts[opcode - 1]; ++i) program.leb128();
    }
  }
}

std::string with_source_lines(std::string_view ptx, const LineTable& ptx_lines,
                              const LineTable& source_lines) {
  const auto directives = directives_by_line(ptx_lines, source_lines);
  std::string text;
  std::string_view previous;
  for (std::int64_t number = 1; !ptx.empty(); ++number) {
    const std::string_view line = ptx.substr(0, ptx.find('\n'));
    ptx.remove_prefix(std::min(line.size() + 1, ptx.size()));
    // The tables also point at a function's first line, and into statements of several lines.
    const bool may_begin_statement = previous.ends_with(';') || previous.ends_with(':') ||
                                     previous.ends_with('{') || previous.ends_with('}');
    if (const auto found = directives.find(number); found != directives.end() &&
                                                    may_begin_statement && !line.starts_with('.') &&
                                                    line.ends_with(';'))
      text += found->second;
    (text += line) += '\n';
    if (const std::size_t last = line.find_last_not_of(" \t"); last != std::string_view::npos)
      previous = line.substr(0, last + 1);
  }
  for (std::size_t i = 0; !directives.empty() && i < source_lines.files.size(); ++i) {
    if (source_lines.files[i].find_first_of("\"\\\n") == std::string::npos)
      text += fmt::format(".file {} \"{}\"\n", i + 1, source_lines.files[i]);
  }
  return text;
}

}  // namespace sim::ptx
