#include <fmt/core.h>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/tensor_core.hpp"
#include "sim/units/shared_matrix.hpp"

// The tensor core's data movement: tcgen05.cp from shared memory, and tcgen05.shift.
namespace sim {
namespace {

using std::uint32_t;

struct Copy {
  enum class Spread : std::uint8_t { none, warps_02_13, warps_01_23, all_warps };

  int cta_group;
  int rows;
  int columns;
  Spread spread;
  bool widens_nibbles;

  [[nodiscard]] int lanes() const { return rows == 4 ? 4 : kTmemLanes; }
  [[nodiscard]] int lane_step() const { return rows == 4 ? 32 : 1; }

  [[nodiscard]] int row_of(int lane) const {
    return spread == Spread::warps_01_23 ? lane % 32 + lane / 64 * 32 : lane % rows;
  }

  void write(Cta& cta, const SharedMatrix& source, TmemAddress to) const {
    OperandCodes& bytes = MmaScratch::of_this_thread().codes;
    source.read(cta, bytes);
    for (int i = 0; i < lanes(); ++i) {
      auto* cells =
          reinterpret_cast<std::uint8_t*>(cta.tmem()[to.lane + i * lane_step()] + to.column);
      for (int k = 0; k < 4 * columns; ++k)
        cells[k] = bytes.codes[k][row_of(i)] << (widens_nibbles ? 2 : 0);
    }
  }

  void issue(Warp& warp, const Op& op, int lane) const {
    const TmemAddress to(warp.get(op.args[0], lane));
    TensorMemory::require(to.lane, (lanes() - 1) * lane_step() + 1, to.column, columns);
    const SharedMatrix source(SharedMatrix::Family::tcgen05, warp.bits(op.args[1], lane),
                              {.first = 0,
                               .extent = rows,
                               .depth = 4 * columns,
                               .element_bytes = 1,
                               .mn_major = false,
                               .packed_bits = widens_nibbles ? 4 : 8});
    const std::vector<Cta*> ctas = ctas_of_group(warp, cta_group);
    const Operation operation =
        warp.issue(warp.site(op, lane), Unit::tensor_core, [=, *this](const Operation&) {
          for (Cta* cta : ctas) write(*cta, source, to);
        });
    for (const Cta* cta : ctas) {
      source.log(operation, *cta, Role::copied);
      AccessLog log(operation, Access::Kind::write, Proxy::tensor,
                    {.role = rows == 4 ? Role::copied_rows : Role::copied});
      for (int quarter = 0; quarter < 4; ++quarter)
        log.add(cell_range(cta->rank(), to.lane + 32 * quarter, lanes() / 4, to.column, columns));
      log.publish();
    }
  }

  void operator()(Warp& warp, const Op& op) const {
    for (const int lane : warp.lanes()) issue(warp, op, lane);
  }
};

void decode_tmem_copy(Decoder& decoder) {
  constexpr int kRows[] = {128, 4, 128, 64, 32};
  const int shape = decoder.take_one({"128x256b", "4x256b", "128x128b", "64x128b", "32x128b"});
  decoder.require(!decoder.take("b6x16_p32"),
                  "no source gives the place of a 6-bit value in its byte of tensor memory");
  Copy copy{.cta_group = take_tcgen05_group(decoder),
            .rows = kRows[shape],
            .columns = shape < 2 ? 8 : 4,
            .spread = Copy::Spread::none,
            .widens_nibbles = decoder.take("b8x16") && decoder.take("b4x16_p64")};
  if (copy.rows == 64)
    copy.spread =
        static_cast<Copy::Spread>(1 + decoder.take_one({"warpx2::02_13", "warpx2::01_23"}));
  if (copy.rows == 32) copy.spread = static_cast<Copy::Spread>(3 + decoder.take_one({"warpx4"}));
  decoder.tmem_address();
  decoder.read(ptx::kB64);
  decoder.emit(copy);
}

void decode_shift(Decoder& decoder) {
  decoder.take_one({"down"});
  decoder.tmem_address();
  decoder.emit([cta_group = take_tcgen05_group(decoder)](Warp& warp, const Op& op) {
    for (const int lane : warp.lanes()) {
      const TmemAddress origin(warp.get(op.args[0], lane));
      if (origin.lane % 32 != 0)
        throw Fault(
            "illegal-operand",
            fmt::format("a shift begins at lane {}, which is no multiple of 32", origin.lane));
      TensorMemory::require(origin.lane, 32, origin.column, kRowColumns);
      const std::vector<Cta*> ctas = ctas_of_group(warp, cta_group);
      const Operation operation =
          warp.issue(warp.site(op, lane), Unit::tensor_core, [=](const Operation&) {
            for (Cta* cta : ctas) cta->tmem().shift_down(origin);
          });
      AccessLog log(operation, Access::Kind::update, Proxy::tensor, {.role = Role::shifted});
      for (const Cta* cta : ctas)
        log.add(cell_range(cta->rank(), origin.lane, 32, origin.column, kRowColumns));
      log.publish();
    }
  });
}

}  // namespace

InstructionGroup tmem_copy_instructions() {
  return {{"tcgen05.cp", decode_tmem_copy}, {"tcgen05.shift", decode_shift}};
}

}  // namespace sim
