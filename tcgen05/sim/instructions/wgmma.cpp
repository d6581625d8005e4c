#include <algorithm>
#include <charconv>
#include <ranges>

#include "sim/instructions/instruction_set.hpp"
#include "sim/instructions/mma_operands.hpp"
#include "sim/units/shared_matrix.hpp"

// Hopper's warpgroup MMA. Each warp computes its own 16 of the 64 rows.
namespace sim {
namespace {

using std::uint32_t;

constexpr int kWarpRows = 16;
constexpr std::size_t kMaxInFlight = 1024;

// Its args are the accumulator, A (a descriptor or four registers), B, a sparse A's metadata,
// and whether to accumulate.
struct Wgmma {
  InputType a_type;
  InputType b_type;
  Sum sum;
  int n;
  int element_bytes = 0;
  bool a_in_registers = false;
  bool negate = false;
  bool a_mn_major = false;
  bool b_mn_major = false;
  std::optional<int> sparsity_selector{};

  // Of A as it is stored.
  [[nodiscard]] int depth() const { return 32 / element_bytes; }
  [[nodiscard]] int b_depth() const { return sparsity_selector ? 2 * depth() : depth(); }

  [[nodiscard]] OperandFragment a_fragment() const {
    return {.rows = kWarpRows, .depth = depth(), .bits = 8 * element_bytes, .tile_rows = kWarpRows};
  }

  [[nodiscard]] int registers() const { return sum == Sum::f16 ? n / 4 : n / 2; }

  void operator()(Warp& warp, const Op& op) const {
    const Arg* inputs = &op.args[registers()];
    const auto matrix = [&](const Arg& descriptor, int first, int extent, int k, bool mn_major) {
      return SharedMatrix(SharedMatrix::Family::wgmma, warp.uniform<std::uint64_t>(descriptor),
                          {.first = first,
                           .extent = extent,
                           .depth = k,
                           .element_bytes = element_bytes,
                           .mn_major = mn_major});
    };
    std::optional<SharedMatrix> a;
    std::vector<uint32_t> a_registers;
    if (a_in_registers) {
      for (int i = 0; i < 4; ++i)
        std::copy_n(warp.cells<uint32_t>(inputs[i]), kWarpLanes, std::back_inserter(a_registers));
    } else {
      a = matrix(inputs[0], warp.index() % 4 * kWarpRows, kWarpRows, depth(), a_mn_major);
    }
    const SharedMatrix b = matrix(inputs[a_in_registers ? 4 : 1], 0, n, b_depth(), b_mn_major);
    std::optional<SparsityMetadata> metadata;
    if (sparsity_selector)
      metadata.emplace(warp, op.args[op.args.size() - 2], *sparsity_selector, a_fragment(), false);
    const bool accumulates = warp.uniform<bool>(op.args.back());

    const Operation operation =
        warp.issue(warp.site(op), Unit::wgmma, [=, *this, &warp](const Operation& self) {
          MmaScratch& scratch = MmaScratch::of_this_thread();
          a ? a->read(warp.cta(), scratch.codes) : unpack_a(a_registers, scratch.codes);
          scratch.a.decode(scratch.codes, a_type, kWarpRows, depth(), negate);
          b.read(warp.cta(), scratch.codes);
          scratch.b.decode(scratch.codes, b_type, n, b_depth(), false);
          warp.cluster().notify(&Observer::on_product, Product{.operation = self,
                                                               .cta = warp.cta().rank(),
                                                               .a = scratch.a,
                                                               .b = scratch.b,
                                                               .m = kWarpRows,
                                                               .n = n,
                                                               .a_depth = depth(),
                                                               .b_depth = b_depth()});
          multiply(warp, *self.site.op, scratch, accumulates, metadata);
        });
    warp.mark_results_pending(operation);
    ++warp.wgmma_count;
    warp.recent_wgmmas.push_back(operation.id);
    if (warp.recent_wgmmas.size() > kMaxInFlight) warp.recent_wgmmas.pop_front();
    warp.cluster().retry_blocked();

    if (a) a->log(operation, warp.cta(), Role::operand);
    b.log(operation, warp.cta(), Role::operand);
  }

  void unpack_a(const std::vector<uint32_t>& registers, OperandCodes& codes) const {
    const OperandFragment fragment = a_fragment();
    for (int k = 0; k < fragment.depth; ++k) {
      // The divisions are slow, so the other rows follow from the first.
      const RegisterCell top = fragment.cell(0, k);
      for (int row = 0; row < kWarpRows; ++row)
        codes.codes[k][row] =
            registers[(top.index + row / 8) * kWarpLanes + top.lane + row % 8 * 4] >> top.shift;
    }
  }

  // Each four elements cover eight columns: two neighbours in the lane's row, then two in the row
  // eight further down. f16 neighbours share a register.
  void for_each_sum(Warp& warp, const Op& op, int row, uint32_t* sums, const auto& visit) const {
    for (int block = 0; block < n / 8; ++block) {
      for (int odd = 0; odd < 2; ++odd) {
        const int element = 4 * block + row / 8 * 2 + odd;
        uint32_t* quad = warp.cells<uint32_t>(op.args[sum == Sum::f16 ? element / 2 : element]) +
                         static_cast<std::ptrdiff_t>(row % 8) * 4;
        for (int lane = 0; lane < 4; ++lane) {
          uint32_t& value = sums[8 * block + 2 * lane + odd];
          sum == Sum::f16 ? visit(reinterpret_cast<std::uint16_t*>(quad + lane)[odd], value)
                          : visit(quad[lane], value);
        }
      }
    }
  }

  void multiply(Warp& warp, const Op& op, MmaScratch& scratch, bool accumulates,
                const std::optional<SparsityMetadata>& metadata) const {
    const bool on_fp8 = element_bytes == 1 && sum <= Sum::f16;
    for (int row = 0; row < kWarpRows; ++row) {
      uint32_t sums[kMaxMmaExtent];
      for_each_sum(warp, op, row, sums,
                   [&](auto cell, uint32_t& value) { value = accumulates ? cell : 0; });
      if (metadata) scratch.choose_b(metadata->of_row(row), 8 * element_bytes, n, depth());
      RowProduct{.a = scratch.a,
                 .row = row,
                 .b = metadata ? scratch.chosen_b : scratch.b,
                 .first = 0,
                 .count = n,
                 .depth = depth(),
                 .window_bits = on_fp8 ? kHopperFp8WindowBits : kWindowBits}
          .add_to(sums, sum);
      for_each_sum(warp, op, row, sums,
                   []<class T>(T& cell, uint32_t value) { cell = static_cast<T>(value); });
    }
  }
};

InputType take_input(Decoder& decoder) {
  decoder.require(!decoder.take("b1"), "wgmma on single bits is not modelled");
  return input_of(take_input_type(decoder));
}

void take_sync(Decoder& decoder) {
  decoder.require(decoder.arch() == 90, "only sm_90a has wgmma");
  decoder.take_one({"sync"});
  decoder.take_one({"aligned"});
}

void decode_wgmma(Decoder& decoder) {
  take_sync(decoder);
  const bool is_sparse = decoder.take("sp");
  const std::string_view shape = decoder.take_prefixed("m64n").value_or("");
  int n = 0;
  std::from_chars(shape.begin(), shape.end(), n);
  decoder.require(n > 0 && n <= kMaxMmaExtent && n % 8 == 0,
                  "its N must be a multiple of 8, up to 256");
  const int accumulator_type = decoder.take_one({"f32", "f16", "s32"});
  const bool saturates = decoder.take("satfinite");
  Wgmma wgmma{.a_type = take_input(decoder),
              .b_type = take_input(decoder),
              .sum = saturates ? Sum::s32_saturating : static_cast<Sum>(accumulator_type),
              .n = n};
  const bool on_floats = wgmma.a_type.kind == InputType::Class::floating;
  const int bits = wgmma.a_type.bits();
  decoder.require(on_floats == (wgmma.sum <= Sum::f16) && wgmma.b_type.bits() == bits &&
                      bits >= 8 && bits <= 32,
                  "its types do not belong together");
  wgmma.element_bytes = bits / 8;

  const auto accumulator = decoder.next_parts();
  decoder.require(std::ssize(accumulator) == wgmma.registers(),
                  "its accumulator has the wrong number of registers");
  for (const ptx::Operand& operand : accumulator) decoder.modify(operand, ptx::kB32);
  const auto a = decoder.next_parts();
  decoder.require(a.size() == 1 || a.size() == 4, "its A is a descriptor or four registers");
  for (const ptx::Operand& operand : a)
    decoder.read(operand, a.size() == 1 ? ptx::kB64 : ptx::kB32);
  decoder.read(ptx::kB64);
  if (is_sparse) {
    decoder.read(ptx::kB32);
    wgmma.sparsity_selector = take_selector(decoder, wgmma.a_fragment());
  }
  decoder.read(ptx::kPred);
  wgmma.a_in_registers = a.size() == 4;
  for (int i = 0; on_floats && i < 2; ++i) wgmma.negate ^= decoder.next_immediate() < 0;
  wgmma.a_mn_major = bits == 16 && a.size() == 1 && decoder.next_immediate() != 0;
  wgmma.b_mn_major = bits == 16 && decoder.next_immediate() != 0;
  decoder.emit(wgmma, Convergence::warp).accumulates_in_order = true;
}

// The four warps share each read of B, so a wgmma that is complete in one is complete in all.
// Kernels rely on that when one thread frees a stage for its whole warpgroup.
Flow wait_for_warpgroup(Warp& warp, const Op& op, std::size_t open) {
  const AsyncId last = warp.groups(Unit::wgmma, first_lane(warp.active())).last_before(open);
  const std::uint64_t awaited =
      warp.wgmma_count -
      (warp.recent_wgmmas.end() - std::ranges::upper_bound(warp.recent_wgmmas, last));
  auto group = warp.cta().warps() | std::views::drop(warp.index() / 4 * 4) | std::views::take(4);
  if (last != 0 &&
      std::ranges::any_of(group, [&](const Warp& other) { return other.wgmma_count < awaited; }))
    return Flow::block;
  warp.wait_groups(op, Unit::wgmma, open);
  for (Warp& other : group) {
    const std::uint64_t later = other.wgmma_count - awaited;
    if (last != 0 && &other != &warp && later < other.recent_wgmmas.size())
      warp.wait_for(op, Unit::wgmma, other.recent_wgmmas[other.recent_wgmmas.size() - 1 - later],
                    other);
  }
  return Flow::next;
}

void decode_wgmma_wait(Decoder& decoder) {
  take_sync(decoder);
  decoder
      .emit([open = decoder.next_immediate()](
                Warp& warp, const Op& op) { return wait_for_warpgroup(warp, op, open); },
            Convergence::warp)
      .explain_wait = [](Warp&, const Op&, int) {
    return "waits for the other warps of its warpgroup to issue the same wgmma";
  };
}

// Register writes are never late here, so there is nothing to order.
void decode_fence(Decoder& decoder) {
  take_sync(decoder);
  decoder.emit([](Warp&, const Op&) {}, Convergence::warp);
}

}  // namespace

InstructionGroup wgmma_instructions() {
  return {{"wgmma.mma_async", decode_wgmma},
          {"wgmma.wait_group", decode_wgmma_wait},
          {"wgmma.fence", decode_fence}};
}

}  // namespace sim
