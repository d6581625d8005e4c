#include "sim/ptx/fatbin.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <lz4.h>
#include <zstd.h>

#include <charconv>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "sim/findings/finding.hpp"

// NVIDIA does not document this format; the offsets are those that nvcc 13.0 writes.
namespace sim::ptx {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::uint32_t kMagic = 0xBA55ED50;
constexpr std::uint32_t kWrapperMagic = 0x466243B1;
constexpr std::size_t kContainerHeaderBytes = 16;
constexpr std::size_t kEntryHeaderBytes = 64;
constexpr std::uint16_t kPtxEntry = 1;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kExactTarget = 0x100000;
constexpr std::uint64_t kFamilyTarget = 0x200000;

struct Entry {
  Target target;
  std::uint64_t flags;
  std::uint32_t compressed_bytes;
  std::uint64_t plain_bytes;
  Bytes payload;
};

Bytes slice(Bytes bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Unsupported(
        fmt::format("the fatbin is cut off: {} bytes are wanted at offset {} of a part with {}",
                    size, offset, bytes.size()));
  }
  return bytes.subspan(offset, size);
}

template <class T>
T field(Bytes bytes, std::size_t offset) {
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof value).data(), sizeof value);
  return value;
}

Bytes checked_header(Bytes fatbin) {
  if (field<std::uint32_t>(fatbin, 0) != kMagic)
    throw Unsupported("the fatbin has the wrong magic number");
  return fatbin;
}

Target::Reach reach_of(std::uint64_t flags) {
  if ((flags & kExactTarget) != 0) return Target::Reach::exact;
  return (flags & kFamilyTarget) != 0 ? Target::Reach::family : Target::Reach::later_gpus;
}

std::vector<Entry> ptx_entries(Bytes fatbin) {
  std::vector<Entry> entries;
  Bytes rest =
      slice(checked_header(fatbin), kContainerHeaderBytes, field<std::uint64_t>(fatbin, 8));
  while (!rest.empty()) {
    const auto header_bytes = field<std::uint32_t>(rest, 4);
    if (header_bytes < kEntryHeaderBytes) throw Unsupported("a fatbin entry's header is too short");
    const Bytes payload = slice(rest, header_bytes, field<std::uint64_t>(rest, 8));
    const auto flags = field<std::uint64_t>(rest, 40);
    if (field<std::uint16_t>(rest, 0) == kPtxEntry) {
      entries.push_back(
          {.target = {.version = field<std::int32_t>(rest, 28), .reach = reach_of(flags)},
           .flags = flags,
           .compressed_bytes = field<std::uint32_t>(rest, 16),
           .plain_bytes = field<std::uint64_t>(rest, 56),
           .payload = payload});
    }
    rest = rest.subspan(header_bytes + payload.size());
  }
  return entries;
}

std::string decompress(const Entry& entry) {
  if ((entry.flags & (kLz4 | kZstd)) == 0)
    return {reinterpret_cast<const char*>(entry.payload.data()), entry.payload.size()};
  if (entry.plain_bytes > kMaxPtxBytes) throw Unsupported("the fatbin's PTX is larger than 1 GiB");
  const auto* source =
      reinterpret_cast<const char*>(slice(entry.payload, 0, entry.compressed_bytes).data());
  std::string text(entry.plain_bytes, '\0');
  const std::size_t size =
      (entry.flags & kZstd) != 0
          ? ZSTD_decompress(text.data(), text.size(), source, entry.compressed_bytes)
          : static_cast<std::size_t>(LZ4_decompress_safe(source, text.data(),
                                                         static_cast<int>(entry.compressed_bytes),
                                                         static_cast<int>(text.size())));
  if (size != text.size()) throw Unsupported("the fatbin's compressed PTX is damaged");
  return text;
}

// Reads no further than text would reach.
bool begins_with(const void* start, const std::uint32_t& magic) {
  return std::strncmp(static_cast<const char*>(start), reinterpret_cast<const char*>(&magic),
                      sizeof magic) == 0;
}

}  // namespace

std::optional<Target> Target::named(std::string_view name) {
  if (!name.starts_with("sm_")) return std::nullopt;
  Target target;
  const auto [end, error] = std::from_chars(name.begin() + 3, name.end(), target.version);
  const std::string_view suffix(end, name.end());
  if (suffix == "a") target.reach = Reach::exact;
  if (suffix == "f") target.reach = Reach::family;
  if (error != std::errc{} || (target.reach == Reach::later_gpus && !suffix.empty()))
    return std::nullopt;
  return target;
}

bool Target::runs_on(int arch) const {
  if (reach == Reach::exact) return version == arch;
  return version <= arch && (reach == Reach::later_gpus || version / 10 == arch / 10);
}

std::string Target::name() const {
  constexpr std::string_view kSuffixes[] = {"", "f", "a"};
  return fmt::format("compute_{}{}", version, kSuffixes[static_cast<int>(reach)]);
}

const void* unwrap(const void* start) {
  struct Wrapper {
    std::uint32_t magic;
    std::uint32_t version;
    const void* container;
  };
  return begins_with(start, kWrapperMagic) ? static_cast<const Wrapper*>(start)->container : start;
}

std::string_view image_at(const void* start) {
  const auto* text = static_cast<const char*>(unwrap(start));
  return {text, begins_with(text, kMagic) ? fatbin_at(text).size() : std::strlen(text)};
}

std::span<const std::byte> fatbin_at(const void* start) {
  const Bytes header =
      checked_header({static_cast<const std::byte*>(start), kContainerHeaderBytes});
  return {header.data(), kContainerHeaderBytes + field<std::uint64_t>(header, 8)};
}

std::string extract_ptx(std::span<const std::byte> fatbin, int arch) {
  const auto fitness = [](const Entry& entry) {
    return std::pair(entry.target.reach, entry.target.version);
  };
  std::optional<Entry> best;
  std::vector<std::string> targets;
  for (const Entry& entry : ptx_entries(fatbin)) {
    targets.push_back(entry.target.name());
    if (entry.target.runs_on(arch) && (!best || fitness(entry) > fitness(*best))) best = entry;
  }
  if (!best) {
    const std::string has =
        targets.empty() ? "no PTX" : fmt::format("PTX only for {}", fmt::join(targets, ", "));
    throw Unsupported(fmt::format(
        "the program has {0}; compile it with -gencode arch=compute_{1}a,code=compute_{1}a{2}", has,
        arch, targets.empty() ? "" : ", or choose another --arch"));
  }
  std::string text = decompress(*best);
  text.resize(std::strlen(text.c_str()));  // The payload is padded with zeros.
  return text;
}

std::string ptx_in(const std::string& name, std::string_view image, int arch) {
  try {
    if (image.size() > kMaxPtxBytes) throw Unsupported("it is larger than 1 GiB");
    if (image.starts_with("\177ELF"))
      throw Unsupported("it is machine code, with no PTX; compile it with -ptx, not -cubin");
    if (image.size() >= sizeof kMagic && begins_with(image.data(), kMagic))
      return extract_ptx(std::as_bytes(std::span(image)), arch);
    return std::string(image.substr(0, image.find_last_not_of('\0') + 1));
  } catch (const Unsupported& refusal) {
    throw Unsupported(fmt::format("{}: {}", name, refusal.what()));
  }
}

}  // namespace sim::ptx
