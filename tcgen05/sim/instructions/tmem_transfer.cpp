#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/tensor_core.hpp"

// A warp's loads from tensor memory, and its stores to it.
namespace sim {
namespace {

using std::uint32_t;

// The minimum or maximum that ld.red computes over the values that a thread loads.
struct Extreme {
  enum class Type : std::uint8_t { none, f32, u32, s32 };

  Type type = Type::none;
  bool largest = false;
  bool absolute = false;
  bool keeps_nan = false;

  [[nodiscard]] uint32_t operator()(uint32_t a, uint32_t b) const {
    if (type != Type::f32) {
      const uint32_t bias = type == Type::s32 ? 1U << 31 : 0;
      return ((a ^ bias) < (b ^ bias)) == largest ? b : a;
    }
    const uint32_t kept = absolute ? 0x7FFFFFFF : 0xFFFFFFFF;
    const double left = kF32Format.decode(a & kept);
    const double right = kF32Format.decode(b & kept);
    const bool is_nan = keeps_nan && (std::isnan(left) || std::isnan(right));
    return static_cast<uint32_t>(is_nan ? kF32Format.nan()
                                        : kF32Format.encode(extreme(largest, left, right)));
  }
};

Extreme take_extreme(Decoder& decoder) {
  decoder.require(decoder.arch() >= 103, "ld.red needs --arch sm_103a or sm_110a");
  return {.type = static_cast<Extreme::Type>(1 + decoder.take_one({"f32", "u32", "s32"})),
          .largest = decoder.take_one({"min", "max"}) == 1,
          .absolute = decoder.take("abs"),
          .keeps_nan = decoder.take("NaN")};
}

// Which cell each register of each thread matches.
struct TmemTransfer {
  enum class Shape : std::uint8_t { k32x32b, k16x64b, k16x128b, k16x256b, k16x32bx2 };

  Shape shape;
  int registers;
  int cells_per_register;  // 2 when packing: the low halves of neighbouring cells.
  int half_split;
  Extreme extreme;

  [[nodiscard]] int lanes() const { return shape == Shape::k32x32b ? 32 : 16; }

  // The columns of one access; 16x32bx2 makes two.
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
  void for_each_register(const Site& site, TmemAddress origin, const auto& visit) const {
    TensorMemory& tmem = site.warp->cta().tmem();
    for (const int t : SetBits(site.lanes)) {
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
        warp.site(op), Unit::tmem_load, [*this, from, &warp, &op](const Operation& self) {
          for_each_register(self.site, from, [&](const uint32_t* cells, int t, int j) {
            warp.cells<uint32_t>(op.args[j])[t] =
                cells_per_register == 1 ? cells[0] : (cells[0] & 0xFFFF) | cells[1] << 16;
          });
          for (int t = 0; extreme.type != Extreme::Type::none && t < kWarpLanes; ++t) {
            uint32_t value = warp.get(op.args[0], t);
            for (int j = 1; j < registers; ++j) value = extreme(value, warp.get(op.args[j], t));
            warp.set_bits(op.args[registers], t, value);
          }
        });
    warp.mark_results_pending(operation);
    log(operation, Access::Kind::read, from);
  }

  void store(Warp& warp, const Op& op) const {
    const TmemAddress to = origin(warp, op.args.front());
    std::vector<uint32_t> values(static_cast<std::size_t>(registers) * kWarpLanes);
    for (std::size_t j = 0; j + 1 < op.args.size(); ++j)
      std::copy_n(warp.cells<uint32_t>(op.args[1 + j]), kWarpLanes, &values[j * kWarpLanes]);
    const Operation operation =
        warp.issue(warp.site(op), Unit::tmem_store,
                   [*this, to, values = std::move(values)](const Operation& self) {
                     // No source says what unpacking leaves in the upper halves, so they are
                     // poisoned.
                     for_each_register(self.site, to, [&](uint32_t* cells, int t, int j) {
                       const uint32_t value = values[j * kWarpLanes + t];
                       cells[0] = cells_per_register == 1 ? value : value | 0xFFFF0000;
                       if (cells_per_register == 2) cells[1] = value >> 16 | 0xFFFF0000;
                     });
                   });
    log(operation, Access::Kind::write, to);
  }
};

template <bool kLoads>
void decode_tmem_transfer(Decoder& decoder) {
  using Shape = TmemTransfer::Shape;
  take_tcgen05_sync(decoder);
  const bool reduces = kLoads && decoder.take("red");
  if (!reduces) decoder.take_one({"b32"});
  const auto shape =
      static_cast<Shape>(decoder.take_one({"32x32b", "16x64b", "16x128b", "16x256b", "16x32bx2"}));
  const int repeats = 1 << decoder.take_one({"x1", "x2", "x4", "x8", "x16", "x32", "x64", "x128"});
  constexpr int kRegistersPerRepeat[] = {1, 1, 2, 4, 1};
  TmemTransfer transfer{
      .shape = shape,
      .registers = repeats * kRegistersPerRepeat[static_cast<int>(shape)],
      .cells_per_register = decoder.take(kLoads ? "pack::16b" : "unpack::16b") ? 2 : 1,
      .half_split = 0,
      .extreme = reduces ? take_extreme(decoder) : Extreme{}};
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
  if (reduces) decoder.write(ptx::kB32);
  if (kLoads) take_address();
  decoder.emit(
      [transfer](Warp& warp, const Op& op) {
        kLoads ? transfer.load(warp, op) : transfer.store(warp, op);
      },
      Convergence::warp);
}

template <Unit kUnit>
void decode_tmem_wait(Decoder& decoder) {
  take_tcgen05_sync(decoder);
  decoder.emit(
      [](Warp& warp, const Op& op) {
        warp.wait_for(op, kUnit, warp.groups(kUnit, first_lane(warp.active())).last_issued, warp);
      },
      Convergence::warp);
}

}  // namespace

InstructionGroup tmem_transfer_instructions() {
  return {{"tcgen05.ld", decode_tmem_transfer<true>},
          {"tcgen05.st", decode_tmem_transfer<false>},
          {"tcgen05.wait::ld", decode_tmem_wait<Unit::tmem_load>},
          {"tcgen05.wait::st", decode_tmem_wait<Unit::tmem_store>}};
}

}  // namespace sim
