#include "sim/memory/store_buffer.hpp"

#include <algorithm>
#include <cstring>

namespace sim {

void StoreBuffer::commit() {
  is_open_ = false;
  if (lines_.empty()) return;
  for (const auto& [address, line] : lines_) {
    std::byte* memory = GlobalMemory::storage(address);
    if (line.written.all()) {
      std::memcpy(memory, line.bytes.data(), kLineBytes);
      continue;
    }
    for (std::size_t i = 0; i < kLineBytes; ++i) {
      if (line.written[i]) memory[i] = line.bytes[i];
    }
  }
  lines_ = {};
  begin_ = UINT64_MAX;
  end_ = 0;
}

void StoreBuffer::write(std::uint64_t address, const std::byte* from, std::size_t bytes) {
  if (!is_open_) {
    std::memmove(GlobalMemory::storage(address), from, bytes);
    return;
  }
  begin_ = std::min(begin_, address);
  end_ = std::max(end_, address + bytes);
  for (std::size_t done = 0, count = 0; done < bytes; done += count) {
    const std::size_t offset = (address + done) % kLineBytes;
    count = std::min(bytes - done, kLineBytes - offset);
    Line& line = lines_[address + done - offset];
    std::memcpy(&line.bytes[offset], from + done, count);
    line.written |= ~std::bitset<kLineBytes>() >> (kLineBytes - count) << offset;
  }
}

void StoreBuffer::read(std::uint64_t address, std::byte* to, std::size_t bytes) const {
  std::memcpy(to, GlobalMemory::storage(address), bytes);
  if (!may_hold(address, bytes)) return;
  for (std::size_t done = 0, count = 0; done < bytes; done += count) {
    const std::size_t offset = (address + done) % kLineBytes;
    count = std::min(bytes - done, kLineBytes - offset);
    const auto found = lines_.find(address + done - offset);
    for (std::size_t i = 0; found != lines_.end() && i < count; ++i) {
      if (found->second.written[offset + i]) to[done + i] = found->second.bytes[offset + i];
    }
  }
}

}  // namespace sim
