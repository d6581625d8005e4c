#include "sim/ptx/fatbin.hpp"

#include <fmt/format.h>
#include <lz4.h>
#include <zstd.h>

#include <cstring>

#include "sim/findings/finding.hpp"
#include "sim/ptx/cubin.hpp"

// NVIDIA does not document this format; the offsets are those that nvcc 13.0 to 13.5 write.
namespace sim::ptx {
namespace {

constexpr std::string_view kMagic = "\x50\xED\x55\xBA";
constexpr std::string_view kWrapperMagic = "\xB1\x43\x62\x46";
constexpr std::size_t kContainerHeaderBytes = 16;
constexpr std::size_t kEntryHeaderBytes = 64;
constexpr std::uint16_t kPtxEntry = 1;
constexpr std::uint16_t kCubinEntry = 2;
constexpr std::uint64_t kLz4 = 0x2000;
constexpr std::uint64_t kZstd = 0x8000;
constexpr std::uint64_t kExactTarget = 0x100000;
constexpr std::uint64_t kFamilyTarget = 0x200000;

std::string_view slice(std::string_view bytes, std::uint64_t offset, std::uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    throw Unsupported(
        fmt::format("the fatbin is cut off: {} bytes are wanted at offset {} of a part with {}",
                    size, offset, bytes.size()));
  }
  return bytes.substr(offset, size);
}

template <class T>
T field(std::string_view bytes, std::size_t offset) {
  T value;
  slice(bytes, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

Target::Scope scope_of(std::uint64_t flags) {
  if ((flags & kExactTarget) != 0) return Target::Scope::exact;
  return (flags & kFamilyTarget) != 0 ? Target::Scope::family : Target::Scope::portable;
}

std::string decompress(const FatbinEntry& entry) {
  if ((entry.flags & (kLz4 | kZstd)) == 0) return std::string(entry.payload);
  if (entry.plain_bytes > kMaxImageBytes)
    throw Unsupported("the fatbin's code is larger than 1 GiB");
  const std::string_view source = slice(entry.payload, 0, entry.compressed_bytes);
  std::string bytes(entry.plain_bytes, '\0');
  const std::size_t size =
      (entry.flags & kZstd) != 0
          ? ZSTD_decompress(bytes.data(), bytes.size(), source.data(), source.size())
          : static_cast<std::size_t>(LZ4_decompress_safe(source.data(), bytes.data(),
                                                         static_cast<int>(source.size()),
                                                         static_cast<int>(bytes.size())));
  if (size != bytes.size()) throw Unsupported("the fatbin's compressed code is damaged");
  return bytes;
}

// Stops at a zero, since what begins here may be a short text.
std::string_view first_bytes(const char* start) { return {start, strnlen(start, kMagic.size())}; }

}  // namespace

std::string FatbinEntry::contents() const {
  std::string bytes = decompress(*this);
  if (kind == Kind::ptx) bytes.resize(std::strlen(bytes.c_str()));  // It is padded with zeros.
  return bytes;
}

bool is_fatbin(std::string_view image) { return image.starts_with(kMagic); }

std::vector<FatbinEntry> entries_of(std::string_view fatbin) {
  if (slice(fatbin, 0, kMagic.size()) != kMagic)
    throw Unsupported("the fatbin has the wrong magic number");
  std::vector<FatbinEntry> entries;
  std::string_view rest = slice(fatbin, kContainerHeaderBytes, field<std::uint64_t>(fatbin, 8));
  while (!rest.empty()) {
    const auto header_bytes = field<std::uint32_t>(rest, 4);
    if (header_bytes < kEntryHeaderBytes) throw Unsupported("a fatbin entry's header is too short");
    const std::string_view payload = slice(rest, header_bytes, field<std::uint64_t>(rest, 8));
    const auto flags = field<std::uint64_t>(rest, 40);
    if (const auto kind = field<std::uint16_t>(rest, 0); kind == kPtxEntry || kind == kCubinEntry) {
      entries.push_back(
          {.kind = kind == kPtxEntry ? FatbinEntry::Kind::ptx : FatbinEntry::Kind::cubin,
           .target = {.scope = scope_of(flags), .version = field<std::int32_t>(rest, 28)},
           .flags = flags,
           .compressed_bytes = field<std::uint32_t>(rest, 16),
           .plain_bytes = field<std::uint64_t>(rest, 56),
           .payload = payload});
    }
    rest.remove_prefix(header_bytes + payload.size());
  }
  return entries;
}

std::string_view image_at(const void* start) {
  struct Wrapper {
    std::uint32_t magic;
    std::uint32_t version;
    const char* fatbin;
  };
  const auto* bytes = static_cast<const char*>(start);
  if (first_bytes(bytes) == kWrapperMagic) bytes = static_cast<const Wrapper*>(start)->fatbin;
  if (is_cubin(first_bytes(bytes))) return cubin_at(bytes);
  if (!is_fatbin(first_bytes(bytes))) return bytes;
  return {bytes, kContainerHeaderBytes + field<std::uint64_t>({bytes, kContainerHeaderBytes}, 8)};
}

}  // namespace sim::ptx
