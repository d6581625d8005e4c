#include "sim/units/shared_matrix.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace sim {
namespace {

using std::uint32_t;

constexpr uint32_t kChunk = 16;

uint32_t byte_field(std::uint64_t descriptor, int bit) {
  return static_cast<uint32_t>(descriptor >> bit & 0x3FFF) * 16;
}

[[noreturn]] void refuse(std::uint64_t descriptor, std::string_view rule) {
  throw Fault("illegal-descriptor",
              fmt::format("shared-memory descriptor {:#018x}: {}", descriptor, rule));
}

// Widens the 16 values that are packed at the start of a chunk to a byte each.
void spread(std::uint8_t* chunk, int bits) {
  __uint128_t packed = 0;
  std::memcpy(&packed, chunk, kChunk);
  for (uint32_t i = 0; i < kChunk; ++i, packed >>= bits) chunk[i] = packed & ((1U << bits) - 1);
}

Swizzle swizzle_of(SharedMatrix::Family family, std::uint64_t descriptor) {
  if (family == SharedMatrix::Family::tcgen05) {
    if ((descriptor >> 46 & 7) != 1) refuse(descriptor, "bits 46 to 48 must be 1");
  }
  switch (family == SharedMatrix::Family::wgmma ? descriptor >> 62 << 1 : descriptor >> 61) {
    case 0: return {};
    case 1: return {.row_bytes = 128, .atom_bytes = 32};
    case 2: return {.row_bytes = 128};
    case 4: return {.row_bytes = 64};
    case 6: return {.row_bytes = 32};
    default: refuse(descriptor, "the swizzle code must be 0, 1, 2, 4 or 6");
  }
}

}  // namespace

SharedMatrix::SharedMatrix(Family family, std::uint64_t descriptor, const Shape& shape)
    : shape_(shape),
      start_(byte_field(descriptor, 0)),
      leading_offset_(byte_field(descriptor, 16)),
      stride_offset_(byte_field(descriptor, 32)),
      base_offset_(descriptor >> 49 & 7),
      swizzle_(swizzle_of(family, descriptor)),
      leading_is_address_(family == Family::tcgen05 && (descriptor >> 52 & 1) != 0) {
  if (leading_is_address_ && (shape.mn_major || swizzle_.row_bytes != 128 || base_offset_ != 0))
    refuse(descriptor,
           "a leading offset that is an address needs a K-major operand, the 128-byte swizzle and "
           "no base offset");
  const bool has_wide_atoms = swizzle_.atom_bytes == 32;
  if (has_wide_atoms && !shape.mn_major)
    throw Unsupported("a K-major operand with 32-byte swizzle atoms is not modelled");
  if (!shape.mn_major && !swizzle_.is_none() &&
      std::cmp_greater(shape.depth * shape.element_bytes, swizzle_.row_bytes)) {
    throw Unsupported(
        "no source gives the layout of a K-major operand that is wider than its swizzle");
  }
  if (shape.mn_major && has_wide_atoms != (shape.element_bytes == 4)) {
    refuse(
        descriptor,
        "an MN-major operand has 32-byte swizzle atoms if, and only if, its elements have 32 bits");
  }
}

void SharedMatrix::for_each_chunk(const auto& visit) const {
  const uint32_t row = swizzle_.row_bytes;
  const uint32_t size = shape_.element_bytes;
  const uint32_t per_chunk = kChunk / size;
  const uint32_t end = shape_.first + shape_.extent;
  const auto emit = [&](uint32_t offset, uint32_t i, uint32_t k) {
    visit(swizzle_(start_ + offset, base_offset_), i - shape_.first, k);
  };

  if (!shape_.mn_major) {
    const uint32_t chunk_step = swizzle_.is_none() ? leading_offset_ : kChunk;
    for (uint32_t i = shape_.first; i < end; ++i) {
      for (uint32_t k = 0, along = 0; std::cmp_less(k, shape_.depth);
           k += per_chunk, along += chunk_step) {
        // What of K does not fit in the row of the swizzle is in the buffer that is named apart.
        if (leading_is_address_ && start_ % row + along == row) along = leading_offset_ - start_;
        emit(i / 8 * stride_offset_ + i % 8 * row + along, i, k);
      }
    }
    return;
  }
  const uint32_t group = swizzle_.atom_bytes == 32 ? 4 : 8;
  const uint32_t mn_step = swizzle_.is_none() ? stride_offset_ : leading_offset_;
  const uint32_t k_step = swizzle_.is_none() ? leading_offset_ : stride_offset_;
  for (uint32_t i = shape_.first; i < end; i += per_chunk) {
    const uint32_t along = i * size / row * mn_step + i * size % row;
    for (uint32_t first = 0, base = along; std::cmp_less(first, shape_.depth);
         first += group, base += k_step) {
      for (uint32_t k = 0; k < group; ++k) emit(base + k * row, i, first + k);
    }
  }
}

template <class Element>
void SharedMatrix::read_as(Cta& cta, OperandCodes& codes, int at) const {
  for_each_chunk([&](uint32_t address, uint32_t i, uint32_t k) {
    Element elements[kChunk / sizeof(Element)];
    std::memcpy(elements, cta.shared(address, kChunk), kChunk);
    if constexpr (sizeof(Element) == 1) {
      if (shape_.packed_bits < 8) spread(elements, shape_.packed_bits);
    }
    if (shape_.mn_major) {
      std::ranges::copy(elements, &codes.codes[k][at + i]);
    } else {
      for (const Element element : elements) codes.codes[k++][at + i] = element;
    }
  });
}

void SharedMatrix::read(Cta& cta, OperandCodes& codes, int at) const {
  if (shape_.element_bytes == 1) read_as<std::uint8_t>(cta, codes, at);
  if (shape_.element_bytes == 2) read_as<std::uint16_t>(cta, codes, at);
  if (shape_.element_bytes == 4) read_as<std::uint32_t>(cta, codes, at);
}

void SharedMatrix::log(const Operation& operation, const Cta& cta, Role role) const {
  AccessLog log(operation, Access::Kind::read, Proxy::async, {.role = role, .swizzle = swizzle_});
  if (!log.wants(Space::shared)) return;
  const uint32_t used = kChunk * shape_.packed_bits / 8;
  for_each_chunk([&](uint32_t address, uint32_t, uint32_t) {
    log.add({.space = Space::shared, .cta = cta.rank(), .begin = address, .end = address + used});
  });
  log.publish();
}

}  // namespace sim
