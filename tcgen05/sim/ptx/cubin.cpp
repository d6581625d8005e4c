#include "sim/ptx/cubin.hpp"

#include <gelf.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>

#include "sim/findings/finding.hpp"
#include "sim/ptx/line_table.hpp"

// NVIDIA does not document its sections; their layouts are those that ptxas 13.0 to 13.5 write.
namespace sim::ptx {
namespace {

void require_whole(bool holds) {
  if (!holds) throw Unsupported("the machine code is damaged");
}

template <class T>
T cubin_field(std::string_view bytes, std::size_t offset) {
  T value;
  require_whole(offset + sizeof value <= bytes.size());
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

class ElfFile {
 public:
  explicit ElfFile(std::string& bytes) {
    elf_version(EV_CURRENT);
    elf_.reset(elf_memory(bytes.data(), bytes.size()));
    require_whole(elf_ != nullptr && elf_getshdrstrndx(elf_.get(), &section_names_) == 0);
    symbols_ = find(".symtab");
  }

  /// Empty if there is none of that name.
  [[nodiscard]] std::string_view section(std::string_view name) const {
    const Elf_Data* data = elf_rawdata(find(name), nullptr);
    if (data == nullptr || data->d_buf == nullptr) return {};
    return {static_cast<const char*>(data->d_buf), data->d_size};
  }

  [[nodiscard]] std::string symbol_name(int index) const {
    GElf_Shdr table;
    GElf_Sym symbol;
    require_whole(gelf_getshdr(symbols_, &table) != nullptr &&
                  gelf_getsym(elf_getdata(symbols_, nullptr), index, &symbol) != nullptr);
    const char* name = elf_strptr(elf_.get(), table.sh_link, symbol.st_name);
    require_whole(name != nullptr);
    return name;
  }

 private:
  [[nodiscard]] Elf_Scn* find(std::string_view name) const {
    Elf_Scn* section = nullptr;
    while ((section = elf_nextscn(elf_.get(), section)) != nullptr) {
      GElf_Shdr header;
      require_whole(gelf_getshdr(section, &header) != nullptr);
      const char* found = elf_strptr(elf_.get(), section_names_, header.sh_name);
      if (found != nullptr && found == name) break;
    }
    return section;
  }

  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
  std::size_t section_names_ = 0;
  Elf_Scn* symbols_ = nullptr;
};

// .nv.info is a list of records: a format, an attribute, and 16 bits that are either its value or
// the size of the value that follows.
std::map<std::string, CubinFunction, std::less<>> read_functions(const ElfFile& file) {
  constexpr std::uint8_t kSizedFormat = 4;
  constexpr std::uint8_t kRegisterCount = 0x2F;  // Its value is a symbol's index and the count.
  std::map<std::string, CubinFunction, std::less<>> functions;
  const std::string_view info = file.section(".nv.info");
  for (std::size_t at = 0; at < info.size(); at += 4) {
    if (cubin_field<std::uint8_t>(info, at) != kSizedFormat) continue;
    if (cubin_field<std::uint8_t>(info, at + 1) == kRegisterCount) {
      const int symbol = cubin_field<int>(info, at + 4);
      functions[file.symbol_name(symbol)] = {.symbol = symbol,
                                             .registers = cubin_field<std::uint8_t>(info, at + 8)};
    }
    at += cubin_field<std::uint16_t>(info, at + 2);
  }
  return functions;
}

}  // namespace

Cubin::Cubin(std::string bytes) : bytes_(std::move(bytes)) {
  const ElfFile file(bytes_);
  functions_ = read_functions(file);
  has_ptx_lines_ = !file.section(".nv_debug_line_sass").empty();
  constexpr std::size_t kSourceVersionOffset = 26;  // Past the note's header, name and version.
  if (const std::string_view note = file.section(".note.nv.cuinfo"); !note.empty())
    source_version_ = cubin_field<std::uint16_t>(note, kSourceVersionOffset);
}

std::optional<std::string> Cubin::debug_ptx() const {
  std::string copy = bytes_;  // libelf may write to it.
  const ElfFile file(copy);
  std::string text(file.section(".nv_debug_ptx_txt"));
  if (text.empty()) return std::nullopt;
  std::ranges::replace(text, '\0', '\n');
  const std::string_view ptx_lines = file.section(".nv_debug_line_sass");
  const std::string_view source_lines = file.section(".debug_line");
  if (ptx_lines.empty() || source_lines.empty()) return text;
  return with_source_lines(text, LineTable(ptx_lines), LineTable(source_lines));
}

std::optional<int> Cubin::registers(std::string_view kernel) const {
  const auto found = functions_.find(kernel);
  return found == functions_.end() ? std::nullopt : std::optional(found->second.registers);
}

std::optional<int> Cubin::symbol(std::string_view kernel) const {
  const auto found = functions_.find(kernel);
  return found == functions_.end() ? std::nullopt : std::optional(found->second.symbol);
}

bool is_cubin(std::string_view image) { return image.starts_with(ELFMAG); }

std::string_view cubin_at(const char* start) {
  const auto header = cubin_field<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0);
  return {start, std::max(header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize,
                          header.e_phoff + std::uint64_t{header.e_phnum} * header.e_phentsize)};
}

}  // namespace sim::ptx
