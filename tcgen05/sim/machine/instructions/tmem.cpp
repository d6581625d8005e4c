#include <fmt/core.h>

#include <bit>
#include <cstring>

#include "sim/machine/instructions/instruction_set.hpp"

// The tcgen05 instructions that a whole warp runs: allocation, loads and stores.
namespace sim {
namespace {

using std::uint32_t;

void take_sync(Decoder& decoder) {
  decoder.require(decoder.arch() >= 100, "tcgen05 needs --arch sm_100a or sm_103a");
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
}

// Each CTA of a pair allocates for itself; as both make the same calls, both get the same columns.
void take_allocation_qualifiers(Decoder& decoder) {
  take_sync(decoder);
  decoder.require(decoder.take_cta_group() != 0, "it needs a .cta_group");
  decoder.take("b32");
}

uint32_t column_count(Warp& warp, const Op& op) {
  const uint32_t count = warp.uniform(op.args.back());
  if (count < 32 || count > kTmemColumns || !std::has_single_bit(count)) {
    throw Fault("tmem-allocation",
                fmt::format("the column count is {} but must be 32, 64, 128, 256 or 512", count));
  }
  return count;
}

void announce(Warp& warp, const Op& op, TmemRequest::Kind kind, uint32_t column = 0,
              uint32_t count = 0) {
  warp.cluster().notify(
      &Observer::on_tmem_request,
      TmemRequest{.site = warp.site(op), .kind = kind, .column = column, .count = count});
  warp.cluster().wake();
}

void decode_alloc(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  const AddressOperand result = decoder.address(decoder.take_space());
  decoder.read(ptx::kB32);
  decoder
      .emit(
          [result](Warp& warp, const Op& op) {
            const uint32_t count = column_count(warp, op);
            const Target target =
                resolve(warp, op, first_lane(warp.active()), result, sizeof count, sizeof count);
            const auto column = warp.cta().tmem().allocate(count);
            if (!column) return Flow::block;
            std::memcpy(target.data, &*column, sizeof count);
            AccessLog(warp.site(op), Access::Kind::write).add(target.range(sizeof count)).publish();
            announce(warp, op, TmemRequest::Kind::alloc, *column, count);
            return Flow::next;
          },
          Gather::warp)
      .explain_wait = [](Warp& warp, const Op& op, int lane) {
    return fmt::format("waits for {} free columns of tensor memory",
                       warp.get(op.args.back(), lane));
  };
}

void decode_dealloc(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  decoder.read(ptx::kB32);
  decoder.read(ptx::kB32);
  decoder.emit(
      [](Warp& warp, const Op& op) {
        const uint32_t count = column_count(warp, op);
        const TmemAddress address(warp.uniform(op.args[0]));
        TensorMemory::require(address.lane, kTmemLanes, address.column, static_cast<int>(count));
        announce(warp, op, TmemRequest::Kind::dealloc, address.column, count);
        warp.cta().tmem().release(address.column, count);
      },
      Gather::warp);
}

void decode_relinquish(Decoder& decoder) {
  take_allocation_qualifiers(decoder);
  decoder.emit([](Warp& warp, const Op& op) { announce(warp, op, TmemRequest::Kind::relinquish); },
               Gather::warp);
}

// Which cell each register of each thread matches.
struct Transfer {
  enum class Shape : std::uint8_t { k32x32b, k16x64b, k16x128b, k16x256b, k16x32bx2 };

  Shape shape;
  int registers;
  int cells_per_register;  // 2 when packing: the low halves of neighbouring cells.
  int half_split;

  [[nodiscard]] int lanes() const { return shape == Shape::k32x32b ? 32 : 16; }

  // Of each access; 16x32bx2 makes two.
  [[nodiscard]] int columns() const {
    return registers * cells_per_register * (lanes() == 32 || shape == Shape::k16x32bx2 ? 1 : 2);
  }

  [[nodiscard]] std::pair<int, int> lane_and_column(int t, int j) const {
    switch (shape) {
      case Shape::k16x64b: return {t / 4 + 8 * (t % 2), (2 * j + t / 2 % 2) * cells_per_register};
      case Shape::k16x128b:
        return {t / 4 + 8 * (j % 2), (4 * (j / 2) + t % 4) * cells_per_register};
      case Shape::k16x256b:
        return {t / 4 + 8 * (j / 2 % 2), (8 * (j / 4) + 2 * (t % 4) + j % 2) * cells_per_register};
      case Shape::k16x32bx2: return {t % 16, j * cells_per_register + half_split * (t / 16)};
      case Shape::k32x32b: break;
    }
    return {t, j * cells_per_register};
  }

  // Hardware takes the warp's quarter of the lanes from the warp, whatever the address says.
  [[nodiscard]] TmemAddress origin(Warp& warp, const Arg& operand) const {
    TmemAddress address(warp.uniform(operand));
    if (warp.lanes_like(first_lane(warp.active()), operand) != warp.active()) {
      throw Fault("illegal-operand",
                  "the lanes of a warp must all give the same tensor-memory address");
    }
    if (address.lane % 32 + lanes() > 32) {
      throw Fault("tmem-out-of-bounds",
                  fmt::format("{} lanes from lane {} leave the 32 that a warp can reach", lanes(),
                              address.lane));
    }
    address.lane = warp.index() % 4 * 32 + address.lane % 32;
    TensorMemory::require(address.lane, lanes(), address.column, columns() + half_split);
    return address;
  }

  // Calls `visit(cells, thread, register)`.
  void for_each_register(Warp& warp, TmemAddress origin, const auto& visit) const {
    TensorMemory& tmem = warp.cta().tmem();
    for (int t = 0; t < kWarpLanes; ++t) {
      if (shape == Shape::k32x32b) {
        uint32_t* cells = tmem[origin.lane + t] + origin.column;
        for (int j = 0; j < registers; ++j, cells += cells_per_register) visit(cells, t, j);
        continue;
      }
      for (int j = 0; j < registers; ++j) {
        const auto [lane, column] = lane_and_column(t, j);
        visit(tmem[origin.lane + lane] + origin.column + column, t, j);
      }
    }
  }

  void log(const Operation& operation, Access::Kind kind, TmemAddress origin) const {
    AccessLog log(operation, kind, Proxy::tensor);
    const int cta = operation.site.warp->cta().rank();
    log.add(cell_range(cta, origin.lane, lanes(), origin.column, columns()));
    if (half_split != 0)
      log.add(cell_range(cta, origin.lane, lanes(), origin.column + half_split, columns()));
    log.publish();
  }

  void load(Warp& warp, const Op& op) const {
    const TmemAddress from = origin(warp, op.args.back());
    const Operation operation = warp.issue(
        warp.site(op), Unit::tmem_transfer, [*this, from, &warp, &op](const Operation& self) {
          for_each_register(warp, from, [&](const uint32_t* cells, int t, int j) {
            warp.cells<uint32_t>(op.args[j])[t] =
                cells_per_register == 1 ? cells[0] : (cells[0] & 0xFFFF) | cells[1] << 16;
          });
          warp.settle_results(self);
        });
    warp.last_tmem_load = operation.id;
    warp.owe_results(operation);
    log(operation, Access::Kind::read, from);
  }

  void store(Warp& warp, const Op& op) const {
    const TmemAddress to = origin(warp, op.args.front());
    std::vector<uint32_t> values(static_cast<std::size_t>(registers) * kWarpLanes);
    for (std::size_t j = 0; j + 1 < op.args.size(); ++j)
      std::copy_n(warp.cells<uint32_t>(op.args[1 + j]), kWarpLanes, &values[j * kWarpLanes]);
    const Operation operation =
        warp.issue(warp.site(op), Unit::tmem_transfer,
                   [*this, to, &warp, values = std::move(values)](const Operation&) {
                     // No source says what unpacking leaves in the upper halves, so they are
                     // poisoned.
                     for_each_register(warp, to, [&](uint32_t* cells, int t, int j) {
                       const uint32_t value = values[j * kWarpLanes + t];
                       cells[0] = cells_per_register == 1 ? value : value | 0xFFFF0000;
                       if (cells_per_register == 2) cells[1] = value >> 16 | 0xFFFF0000;
                     });
                   });
    warp.last_tmem_store = operation.id;
    log(operation, Access::Kind::write, to);
  }
};

template <bool kLoads>
void decode_transfer(Decoder& decoder) {
  using Shape = Transfer::Shape;
  take_sync(decoder);
  decoder.take_one({"b32"});
  const auto shape =
      static_cast<Shape>(decoder.take_one({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}));
  const int repeats = 1 << decoder.take_one({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  constexpr int kRegistersPerRepeat[] = {1, 1, 2, 4, 1};
  Transfer transfer{
      .shape = shape,
      .registers = repeats * kRegistersPerRepeat[static_cast<int>(shape)],
      .cells_per_register = decoder.take(kLoads ? "pack::16b" : "unpack::16b") ? 2 : 1,
      .half_split = 0};
  const auto take_address = [&] {
    decoder.tmem_address();
    if (shape == Shape::k16x32bx2)
      transfer.half_split = static_cast<std::uint16_t>(decoder.next_immediate());
  };

  if (!kLoads) take_address();
  const auto registers = decoder.next_parts();
  decoder.require(std::ssize(registers) == transfer.registers,
                  "it has the wrong number of registers for its shape");
  for (const ptx::Operand& operand : registers)
    kLoads ? decoder.write(operand, ptx::kB32) : decoder.read(operand, ptx::kB32);
  if (kLoads) take_address();
  decoder.emit(
      [transfer](Warp& warp, const Op& op) {
        kLoads ? transfer.load(warp, op) : transfer.store(warp, op);
      },
      Gather::warp);
}

template <AsyncId Warp::* kLast>
void decode_wait(Decoder& decoder) {
  take_sync(decoder);
  decoder.emit(
      [](Warp& warp, const Op& op) { warp.wait_for(op, Unit::tmem_transfer, warp.*kLast); },
      Gather::warp);
}

}  // namespace

InstructionGroup tmem_instructions() {
  return {{"tcgen05.alloc", decode_alloc},
          {"tcgen05.dealloc", decode_dealloc},
          {"tcgen05.relinquish_alloc_permit", decode_relinquish},
          {"tcgen05.ld", decode_transfer<true>},
          {"tcgen05.st", decode_transfer<false>},
          {"tcgen05.wait::ld", decode_wait<&Warp::last_tmem_load>},
          {"tcgen05.wait::st", decode_wait<&Warp::last_tmem_store>}};
}

}  // namespace sim
