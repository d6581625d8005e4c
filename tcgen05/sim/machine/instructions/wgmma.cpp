#include <charconv>

#include "sim/machine/instructions/instruction_set.hpp"
#include "sim/machine/shared_matrix.hpp"

// Hopper's warpgroup MMA. Each warp computes its own 16 of the 64 rows.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kWarpRows = 16;

// Its args are the accumulator, A (a descriptor or four registers), B, and whether to accumulate.
struct Wgmma {
  FloatFormat format;
  int element_bytes;
  int n;
  bool a_in_registers;
  bool negate;
  bool a_mn_major;
  bool b_mn_major;

  [[nodiscard]] int depth() const { return 32 / element_bytes; }

  void operator()(Warp& warp, const Op& op) const {
    const Arg* inputs = &op.args[n / 2];
    const auto matrix = [&](const Arg& descriptor, int first, int extent, bool mn_major) {
      return SharedMatrix(SharedMatrix::Family::wgmma, warp.uniform<std::uint64_t>(descriptor),
                          {.first = first,
                           .extent = extent,
                           .depth = depth(),
                           .element_bytes = element_bytes,
                           .mn_major = mn_major});
    };
    std::optional<SharedMatrix> a;
    std::vector<uint32_t> a_registers;
    if (a_in_registers) {
      for (int i = 0; i < 4; ++i)
        std::copy_n(warp.cells<uint32_t>(inputs[i]), kWarpLanes, std::back_inserter(a_registers));
    } else {
      a = matrix(inputs[0], warp.index() % 4 * kWarpRows, kWarpRows, a_mn_major);
    }
    const SharedMatrix b = matrix(inputs[a_in_registers ? 4 : 1], 0, n, b_mn_major);
    const bool accumulates = warp.uniform<bool>(op.args.back());

    const Operation operation =
        warp.issue(warp.site(op), Unit::wgmma, [=, *this, &warp](const Operation& self) {
          MmaScratch& scratch = MmaScratch::of_this_thread();
          a ? a->read(warp.cta(), scratch.codes) : unpack_a(a_registers, scratch.codes);
          scratch.a.decode(scratch.codes, format, kWarpRows, depth(), negate);
          b.read(warp.cta(), scratch.codes);
          scratch.b.decode(scratch.codes, format, n, depth(), false);
          multiply(warp, *self.site.op, scratch, accumulates);
          warp.settle_results(self);
        });
    warp.owe_results(operation);

    AccessLog log(operation, Access::Kind::read, Proxy::async);
    if (a) a->log(warp.cta(), log);
    b.log(warp.cta(), log);
    log.publish();
  }

  // Four lanes share a row. Odd registers hold the row eight further down, and the last two the
  // second half of K.
  void unpack_a(const std::vector<uint32_t>& registers, OperandCodes& codes) const {
    const int per_register = 4 / element_bytes;
    for (int index = 0; index < 4; ++index) {
      for (int lane = 0; lane < kWarpLanes; ++lane) {
        const int first = (index / 2 * 4 + lane % 4) * per_register;
        for (int i = 0; i < per_register; ++i) {
          codes.codes[first + i][lane / 4 + index % 2 * 8] =
              registers[index * kWarpLanes + lane] >> 8 * element_bytes * i;
        }
      }
    }
  }

  // Each four registers cover eight columns: two neighbours in the lane's row, then two in the row
  // eight further down.
  void multiply(Warp& warp, const Op& op, const MmaScratch& scratch, bool accumulates) const {
    for (int row = 0; row < kWarpRows; ++row) {
      uint32_t sums[kMaxMmaExtent];
      const auto for_each_cell = [&](const auto& visit) {
        for (int block = 0; block < n / 8; ++block) {
          for (int odd = 0; odd < 2; ++odd) {
            uint32_t* quad = warp.cells<uint32_t>(op.args[4 * block + row / 8 * 2 + odd]) +
                             static_cast<std::ptrdiff_t>(row % 8) * 4;
            for (int lane = 0; lane < 4; ++lane)
              visit(quad[lane], sums[8 * block + 2 * lane + odd]);
          }
        }
      };
      for_each_cell([&](uint32_t cell, uint32_t& sum) { sum = accumulates ? cell : 0; });
      accumulate_row(scratch.a, row, scratch.b, 0, n, depth(), sums);
      for_each_cell([](uint32_t& cell, uint32_t sum) { cell = sum; });
    }
  }
};

void take_sync(Decoder& decoder) {
  decoder.require(decoder.arch() == 90, "only sm_90a has wgmma");
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
}

void decode_mma(Decoder& decoder) {
  take_sync(decoder);
  const std::string_view shape = decoder.take_prefixed("m64n").value_or("");
  int n = 0;
  std::from_chars(shape.begin(), shape.end(), n);
  decoder.require(n > 0 && n <= kMaxMmaExtent && n % 8 == 0,
                  "its N must be a multiple of 8, up to 256");
  decoder.require(decoder.take_type() == ptx::kF32, "only f32 accumulators are modelled");
  const auto input = decoder.take_optional_type();
  if (!input || !input->is_float() || !decoder.take(input->name) ||
      (input->bits != 16 && input->name != "tf32")) {
    decoder.refuse("only f16, bf16 and tf32 inputs are modelled");
  }

  const auto accumulator = decoder.next_parts();
  decoder.require(std::ssize(accumulator) == n / 2, "its accumulator must have N / 2 registers");
  for (const ptx::Operand& operand : accumulator) decoder.modify(operand, ptx::kB32);
  const auto a = decoder.next_parts();
  decoder.require(a.size() == 1 || a.size() == 4, "its A is a descriptor or four registers");
  for (const ptx::Operand& operand : a)
    decoder.read(operand, a.size() == 1 ? ptx::kB64 : ptx::kB32);
  decoder.read(ptx::kB64);
  decoder.read(ptx::kPred);
  const bool negate_a = decoder.next_immediate() < 0;
  const bool can_transpose = input->bits == 16;
  const Wgmma wgmma{.format = float_format(input->name),
                    .element_bytes = input->bytes(),
                    .n = n,
                    .a_in_registers = a.size() == 4,
                    .negate = negate_a != (decoder.next_immediate() < 0),
                    .a_mn_major = can_transpose && a.size() == 1 && decoder.next_immediate() != 0,
                    .b_mn_major = can_transpose && decoder.next_immediate() != 0};
  decoder.emit(wgmma, Gather::warp).queues_behind_writers = true;
}

// Register writes are never late here, so there is nothing to order.
void decode_fence(Decoder& decoder) {
  take_sync(decoder);
  decoder.emit([](Warp&, const Op&) {}, Gather::warp);
}

}  // namespace

InstructionGroup wgmma_instructions() {
  return {{"wgmma.mma_async", decode_mma}, {"wgmma.fence", decode_fence}};
}

}  // namespace sim
