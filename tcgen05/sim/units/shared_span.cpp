#include "sim/units/shared_span.hpp"

#include <cstring>

namespace sim {

using std::uint32_t;

SharedSpan::SharedSpan(const Target& start, uint32_t bytes)
    : start_(start), chunks_(bytes / kChunk) {
  check();
}

// A row that is narrower than its swizzle still takes the swizzle's whole width.
SharedSpan::SharedSpan(const Target& start, const TensorBox& box)
    : start_(start),
      used_(kChunk * box.map().packed_bits() / box.map().element_bits()),
      chunks_(box.bytes() / used_),
      row_chunks_(box.row_bytes() / used_),
      pitch_(std::max(row_chunks_ * kChunk, box.map().swizzle().row_bytes)),
      swizzle_(box.map().swizzle()) {
  check();
}

void SharedSpan::check() const {
  if (start_.space != Space::shared)
    throw Fault("illegal-operand", "the copy's address must be in shared memory");
  owner().shared(start_.address, std::uint64_t{chunks_ / row_chunks_} * pitch_);
}

SharedSpan SharedSpan::in(Cta& cta) const {
  SharedSpan other = *this;
  other.start_ = start_.in(cta, 0);
  return other;
}

void SharedSpan::for_each_chunk(const auto& visit) const {
  const Swizzle swizzle = swizzle_.value_or(Swizzle{});
  auto row = static_cast<uint32_t>(start_.address);
  for (uint32_t done = 0; done < chunks_; done += row_chunks_, row += pitch_) {
    for (uint32_t i = 0; i < row_chunks_; ++i) visit(swizzle(row + i * kChunk));
  }
}

Bytes SharedSpan::read() const {
  Bytes data(bytes());
  std::byte* next = data.data();
  for_each_chunk(
      [&](uint32_t address) { next = std::copy_n(owner().shared(address, kChunk), used_, next); });
  return data;
}

void SharedSpan::write(const Bytes& data) const {
  const std::byte* next = data.data();
  for_each_chunk([&](uint32_t address) {
    std::byte* chunk = owner().shared(address, kChunk);
    used_ == kChunk ? std::memcpy(chunk, next, kChunk) : std::memcpy(chunk, next, used_);
    next += used_;
  });
}

void SharedSpan::log(const Operation& operation, Access::Kind kind) const {
  AccessLog log(operation, kind, Proxy::async,
                {.is_strong = kind == Access::Kind::update, .swizzle = swizzle_});
  if (pitch_ == row_chunks_ * kChunk) {
    log.add(start_.range(std::uint64_t{chunks_} * kChunk));
  } else {
    for_each_chunk([&](uint32_t address) {
      log.add({.space = Space::shared,
               .cta = owner().rank(),
               .begin = address,
               .end = address + kChunk});
    });
  }
  log.publish();
}

}  // namespace sim
